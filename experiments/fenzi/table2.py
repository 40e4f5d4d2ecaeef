"""Table 2: a model of the turntable cars, on street cars tagged front, left, back or right."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import jaxpose
from experiments import common
from experiments.fenzi import shared
from jaxpose import Sample, circle, metrics
from jaxpose.data.sources import read_labelled

BINS = 4


def _errors_with_prior(model: jaxpose.Model, samples: Sequence[Sample], bins: np.ndarray) -> np.ndarray:
    answers = [
        model.method.explain(model.params, model.prepare(sample.image, sample.box), prior).best.azimuth_deg
        for sample, prior in zip(samples, np.eye(BINS)[bins], strict=True)
    ]
    return metrics.errors(answers, shared.azimuths(samples))


def _rows(arguments: argparse.Namespace) -> Iterator[list[str]]:
    source = arguments.voc2006 or arguments.data / "pascal3d" / "car-four-views.csv"
    test = [sample for sample in read_labelled(source, default_split="test", category="car") if not sample.difficult]
    model = jaxpose.load(arguments.model) if arguments.model else shared.fit(arguments, shared.epfl(arguments, "train"))
    plain = shared.without_geometry(model)
    # The paper's classifier is right 96% of the time on its data. The tags themselves stand in for it.
    bins = circle.bin_index(shared.azimuths(test), BINS)
    for name, errors, paper in (
        ("geometry off", shared.errors(plain, test), 28.5),
        ("geometry off, the true bin as prior", _errors_with_prior(plain, test, bins), 14.7),
        ("graph matching", shared.errors(model, test), 14.49),
    ):
        yield [name, str(len(test)), common.beside(errors.mean(), paper), f"{metrics.median_error(errors):.1f}"]


def experiment(arguments: argparse.Namespace) -> None:
    title = "Table 2: errors in degrees (the paper's, on VOC 2006)"
    common.print_table(title, ("matching", "cars", "mean", "median"), _rows(arguments))


if __name__ == "__main__":
    parser = shared.parser(__doc__)
    parser.add_argument("--model", type=Path, help="a generative model that table1 saved; else one is fitted")
    parser.add_argument("--voc2006", type=Path, metavar="FOLDER", help="test on PASCAL VOC 2006 instead")
    common.run(parser, experiment)
