"""`jaxpose demo`: the whole job on rendered toy cars."""

import csv
import shlex
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

from jaxpose.data import images, synthetic
from jaxpose.evaluation import figures
from jaxpose.evaluation.result import Evaluation
from jaxpose.model.evaluating import evaluate
from jaxpose.model.fitting import fit
from jaxpose.records.samples import Sample
from jaxpose.report import plots
from jaxpose.runtime.outputs import check_outputs, replacing
from jaxpose.runtime.progress import note

SHOWN = 6


def run_demo(folder: Path, *, backbone: str | None = None, overwrite: bool = False) -> None:
    picture, model_file, data = folder / "toy-cars.png", folder / "toy-cars.safetensors", folder / "toy-cars"
    train, test = synthetic.tumbled(range(8), views=14), synthetic.tumbled(range(8, 12), views=13)
    tables = {data / "train.csv": train, data / "test.csv": test}
    photos = [photo for table, samples in tables.items() for photo in _photos(table, samples)]
    check_outputs([picture, model_file, *tables, *photos], overwrite=overwrite)
    note(
        f"The data are synthetic: learning from {len(train)} renderings of toy cars, then predicting {len(test)} of "
        "other toy cars. Real photographs are harder."
    )
    model = fit(train, backbone=backbone) if backbone else fit(train)
    result = evaluate(model, test)
    print("Errors on unseen synthetic cars")
    print(*figures.aligned(result.summary()), sep="\n")
    model.save(model_file)
    for table, samples in tables.items():
        _save(table, samples)
    with replacing(picture) as draft:
        _figure(result).savefig(draft, dpi=110)
    note(f"Wrote {picture}, with the model and the data beside it. Next, try:")
    arguments = (model_file, data / "test.csv", "--report", folder / "toy-cars.html")
    note(f"  jaxpose evaluate {shlex.join(map(str, arguments))}")


def _photos(table: Path, samples: list[Sample]) -> dict[Path, Sample]:
    return {table.with_suffix("") / f"{number:03}.png": sample for number, sample in enumerate(samples)}


def _save(table: Path, samples: list[Sample]) -> None:
    rows = [["image", "azimuth", "elevation", "roll", "instance"]]
    for path, sample in _photos(table, samples).items():
        with replacing(path) as draft:
            Image.fromarray(images.load(sample.image)).save(draft)
        angles = (f"{angle:.2f}" for angle in (sample.azimuth_deg, sample.elevation_deg, sample.roll_deg))
        rows.append([path.relative_to(table.parent).as_posix(), *angles, str(sample.instance)])
    with replacing(table) as draft, draft.open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def _figure(result: Evaluation) -> Figure:
    figure = Figure(figsize=(2.4 * SHOWN, 4.6), layout="constrained")
    figure.suptitle(
        "Unseen synthetic cars. Yellow is the answer's front, green its up and red its own left. Blue is the true "
        "front. Below: the azimuth's density, seen from above."
    )
    grid = figure.add_gridspec(2, SHOWN)
    for column in range(SHOWN):
        index = column * (result.count // SHOWN + 1)
        row, label = result.predictions.objects[index], result.labels[index]
        plots.plot_prediction(row, truth=label, ax=figure.add_subplot(grid[0, column]))
        polar = figure.add_subplot(grid[1, column], polar=True)
        plots.plot_density(row.density, azimuth=row.azimuth, truth=label.azimuth_deg, ax=polar)
    return figure
