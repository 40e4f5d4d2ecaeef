"""Figure 1: each stage of the network, beside the Fisher vectors, with suppression."""

import dataclasses
from pathlib import Path
from typing import Any, cast

import jax
import numpy as np
from jaxtyping import Array

from experiments.common import beside, print_table
from experiments.ghodrati import table2
from experiments.ghodrati.study import CNN, FACE_BINS, FISHER, DataSet, Result, Study, main
from jaxpose.features import novelty
from jaxpose.methods.cnn import Cnn
from jaxpose.methods.parts import FeatureRows, Params
from jaxpose.training.store import FeatureStore

COLUMNS = ("cars, MPPE at 8 bins", "faces, share within 15 degrees")
BASELINES = ("sift, fisher", FISHER)
# The paper gives the other points only as a picture.
PAPER = {"pool5": table2.PAPER[CNN, True][::3], FISHER: table2.PAPER[FISHER, True][::3]}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Stages(Cnn):
    """The features of every stage, by name, from one pass through the network."""

    names: tuple[str, ...]

    def encode(self, params: Params, inputs: Array) -> tuple[dict[str, Array], Array]:
        maps = zip(self.names, params.backbone.activations(inputs), strict=True)
        features = {name: self.pool(activations) for name, activations in maps if "." not in name}
        return features, novelty.sketch(features[self.names[-1]])[None]

    def stored(self, features: Any) -> Any:
        return jax.tree.map(super().stored, features)


def _one_stage(features: FeatureRows, name: str) -> FeatureStore:
    store = FeatureStore(features.take(np.arange(1))[name][0], len(features))
    for row in np.arange(len(features))[:, None]:
        store.append(features.take(row)[name][0])
    return store


def _sweep(study: Study, data: DataSet, bins: int) -> dict[str, Result]:
    method = study.method(CNN, bins=bins)
    names = tuple(cast(Cnn, method.encoder).layer_names())
    stages = Stages(**vars(method.encoder) | {"layer": names[-1]}, names=names)
    whole, results = study.extract(dataclasses.replace(method, encoder=stages), data), {}
    for name in (name for name in names if "." not in name):
        rows = whole.seen.rows._replace(features=_one_stage(whole.seen.rows.features, name))
        part = whole._replace(seen=dataclasses.replace(whole.seen, rows=rows), unseen=_one_stage(whole.unseen, name))
        results[name] = study.answer(part, [(bins, True)])[bins, True]
    return results | {name: study.result(name, data, bins) for name in BASELINES}


def plot(points: dict[str, tuple[float, float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.2), layout="constrained")
    layers = [name for name in points if name not in BASELINES]
    for column, axes in enumerate(figure.subplots(1, 2)):
        axes.plot(layers, [points[layer][column] for layer in layers], "o-", label="network")
        for name, style in zip(BASELINES, (":", "--"), strict=True):
            axes.axhline(points[name][column], color="grey", linestyle=style, label=name)
        axes.set(title=COLUMNS[column], ylabel="%")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path)


def table(study: Study) -> None:
    cars, faces = _sweep(study, study.cars, 8), _sweep(study, study.faces, FACE_BINS)
    points = {name: (cars[name].mppe, faces[name].fvp(15)) for name in cars}
    backbone = study.method(CNN).settings["backbone"]
    print_table(
        f"Figure 1: {backbone} on cars ({study.boxes(study.cars)}) and faces ({study.boxes(study.faces)})",
        ("layer", *COLUMNS),
        ([name, *map(beside, ours, PAPER.get(name, (None, None)))] for name, ours in points.items()),
    )
    if study.arguments.plot:
        plot(points, study.arguments.plot)


if __name__ == "__main__":
    main(__doc__, table)
