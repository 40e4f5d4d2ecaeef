"""`jaxpose demo`: the whole job on rendered toy cars."""

import csv
import shlex
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

from jaxpose.data import images, synthetic
from jaxpose.evaluation.result import Evaluation
from jaxpose.model import fit
from jaxpose.model.evaluating import evaluate
from jaxpose.records.samples import Sample
from jaxpose.report import plots
from jaxpose.runtime.outputs import check_outputs, replacing
from jaxpose.runtime.progress import note

SHOWN = 6


def run_demo(folder: Path, *, backbone: str | None = None) -> None:
    picture, model_file, data = folder / "toy-cars.png", folder / "toy-cars.safetensors", folder / "toy-cars"
    check_outputs([picture, model_file, data / "train.csv", data / "test.csv"])
    train, test = _photos(range(8), views=14), _photos(range(8, 12), views=13)
    note(
        f"The data are synthetic: learning from {len(train)} renderings of toy cars, then predicting {len(test)} of "
        "other toy cars. Real photographs are harder."
    )
    model = fit(train, backbone=backbone) if backbone else fit(train)
    result = evaluate(model, test)
    print("Errors on unseen synthetic cars")
    print(result)
    model.save(model_file)
    _save_table(train, data, "train")
    _save_table(test, data, "test")
    with replacing(picture) as draft:
        _figure(result).savefig(draft, dpi=110)
    note(f"Wrote {picture}, with the model and the data beside it. Next, try:")
    arguments = (model_file, data / "test.csv", "--report", folder / "toy-cars.html")
    note(f"  jaxpose evaluate {shlex.join(map(str, arguments))}")


def _photos(cars: range, *, views: int) -> list[Sample]:
    """Each car from its own angles, as in a real collection."""
    shots = [(car, round(360 * (view + car / 7) / views % 360, 1)) for car in cars for view in range(views)]
    return [Sample(synthetic.render(car, azimuth), azimuth, instance=f"car {car}") for car, azimuth in shots]


def _save_table(samples: list[Sample], folder: Path, name: str) -> None:
    (folder / name).mkdir(parents=True, exist_ok=True)
    with (folder / f"{name}.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["image", "azimuth", "instance"])
        for number, sample in enumerate(samples):
            image = f"{name}/{number:03}.png"
            Image.fromarray(images.load(sample.image)).save(folder / image)
            table.writerow([image, sample.azimuth_deg, sample.instance])


def _figure(result: Evaluation) -> Figure:
    figure = Figure(figsize=(2.4 * SHOWN, 4.6), layout="constrained")
    figure.suptitle("Unseen synthetic cars. The answer is yellow and the truth blue; below, the density from above.")
    grid = figure.add_gridspec(2, SHOWN)
    for column in range(SHOWN):
        index = column * (result.count // SHOWN + 1)
        row, truth = result.predictions.objects[index], result.truth[index]
        plots.plot_prediction(row, truth=truth, ax=figure.add_subplot(grid[0, column]))
        polar = figure.add_subplot(grid[1, column], polar=True)
        plots.plot_density(row.density, azimuth=row.azimuth, truth=truth, ax=polar)
    return figure
