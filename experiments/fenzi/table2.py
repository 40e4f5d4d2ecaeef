"""Table 2: a model of the turntable cars, on street cars tagged front, left, back or right."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import jaxpose
from experiments import common
from experiments.fenzi import shared
from jaxpose import Sample, metrics
from jaxpose.data.sources import read_labelled

HEADER = ("matching", "against the tags: mean", "median", "against exact angles: mean", "median", "flips")
# The paper's classifier is right 96% of the time on these pictures, so this is our strongest.
CLASSIFIER = {"method": "vit", "copies": 1, "mirror": "on"}
CLASSIFIER_STRIDE = 4


def tagged_cars(arguments: argparse.Namespace) -> list[Sample]:
    source = arguments.voc2006 or arguments.data / "pascal3d" / "car-four-views.csv"
    return [sample for sample in read_labelled(source, default_split="test", category="car") if not sample.difficult]


def exact_angles(arguments: argparse.Namespace, cars: Sequence[Sample]) -> np.ndarray:
    """PASCAL3D+'s continuous label of each car, or NaN. VOC 2006 has none."""
    tables = [] if arguments.voc2006 else [arguments.data / "pascal3d" / f"car-{name}.csv" for name in ("train", "val")]
    known = {(sample.image, sample.box): sample.azimuth_deg for table in tables for sample in read_labelled(table)}
    return np.array([known.get((car.image, car.box)) for car in cars], float)


def _rows(arguments: argparse.Namespace, test: Sequence[Sample], exact_deg: np.ndarray) -> Iterator[list[str]]:
    known = ~np.isnan(exact_deg)

    def row(name: str, answers_deg: np.ndarray, paper: float | None = None) -> list[str]:
        coarse = metrics.errors(answers_deg, shared.azimuths(test))
        coarse, fine = coarse[~np.isnan(coarse)], metrics.errors(answers_deg[known], exact_deg[known])
        cells = [name, common.beside(coarse.mean(), paper), f"{np.median(coarse):.1f}"]
        if not known.any():
            return [*cells, "-", "-", "-"]
        return [*cells, f"{fine.mean():.1f}", f"{np.median(fine):.1f}", f"{metrics.flip_rate(fine):.0%}"]

    if known.any():
        yield row("a perfect estimator", exact_deg)
    train = shared.epfl(arguments, "train")
    model = jaxpose.load(arguments.model) if arguments.model else shared.fit(arguments, train)
    graph, plain = shared.scores(model, test, shared.GRAPH, shared.GEOMETRY_OFF)
    yield row("graph", shared.best(graph), 14.49)
    yield row("geometry off", shared.best(plain), 28.5)
    classified = shared.classify(train[::CLASSIFIER_STRIDE], test, **CLASSIFIER)
    name = f"geometry off, with a classifier ({shared.share_in_bin(classified, test):.0%} right)"
    yield row(name, shared.best(plain, classified), 14.7)


def experiment(arguments: argparse.Namespace) -> None:
    test = tagged_cars(arguments)
    exact_deg = exact_angles(arguments, test)
    title = (
        f"Table 2: errors in degrees on {len(test)} cars, {np.isfinite(exact_deg).sum()} of them with exact angles "
        "(the paper's, on VOC 2006)"
    )
    common.print_table(title, HEADER, _rows(arguments, test, exact_deg))


if __name__ == "__main__":
    parser = shared.parser(__doc__)
    parser.add_argument("--model", type=Path, help="a generative model that table1 saved; else one is fitted")
    parser.add_argument("--voc2006", type=Path, metavar="FOLDER", help="test on PASCAL VOC 2006 instead")
    common.run(parser, experiment)
