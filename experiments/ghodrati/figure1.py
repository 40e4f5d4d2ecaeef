"""Figure 1: each layer of the network, beside the Fisher vectors, with suppression."""

from pathlib import Path
from typing import Any, cast

from experiments.common import beside, print_table
from experiments.ghodrati import table2
from experiments.ghodrati.study import CNN, FACE_BINS, FISHER, Study, main
from jaxpose.methods.cnn import Cnn

COLUMNS = ("cars, MPPE at 8 bins", "faces, FVP within 15")
BASELINES = ("sift, fisher", FISHER)
# The paper gives the other points only as a picture.
PAPER = {"pool5": table2.PAPER[CNN, True][::3], FISHER: table2.PAPER[FISHER, True][::3]}


def _plot(points: dict[str, tuple[float, float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4), layout="constrained")
    layers = [name for name in points if name not in BASELINES]
    for column, axes in enumerate(figure.subplots(1, 2)):
        axes.plot(layers, [points[layer][column] for layer in layers], "o-", label="network")
        for name, style in zip(BASELINES, (":", "--"), strict=True):
            axes.axhline(points[name][column], color="grey", linestyle=style, label=name)
        axes.set(title=COLUMNS[column], xlabel="layer", ylabel="%")
        axes.legend()
    figure.savefig(path)


def table(study: Study) -> None:
    cars, faces = study.cars, study.faces

    def point(name: str, **changes: Any) -> tuple[float, float]:
        return study.result(name, cars, 8, **changes).mppe, study.result(name, faces, FACE_BINS, **changes).fvp(15)

    network = cast(Cnn, study.method(CNN).encoder)
    stages = [layer for layer in network.layer_names() if "." not in layer]
    points = {layer: point(CNN, layer=layer) for layer in stages} | {name: point(name) for name in BASELINES}
    print_table(
        f"Figure 1: {network.backbone} on cars ({study.boxes(cars)}) and faces ({study.boxes(faces)})",
        ("layer", *COLUMNS),
        ([name, *map(beside, ours, PAPER.get(name, (None, None)))] for name, ours in points.items()),
    )
    if study.arguments.plot:
        _plot(points, study.arguments.plot)


if __name__ == "__main__":
    main(__doc__, table)
