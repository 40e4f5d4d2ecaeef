"""Section 4.1 and Figure 2a: one object, with every third frame for training and the others for testing."""

import argparse
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from experiments import common
from experiments.fenzi import shared
from jaxpose import Convention, Sample, metrics
from jaxpose.data.sources import read_labelled


def _rows(arguments: argparse.Namespace, objects: Mapping[str, Sequence[Sample]], paper: str) -> Iterator[list[str]]:
    means = []
    for name, frames in objects.items():
        # The paper's split has no mirrored views.
        model = shared.fit(arguments, frames[::3], mirror="off")
        test = [frame for index, frame in enumerate(frames) if index % 3]
        answers = shared.best(shared.scores(model, test, shared.GRAPH, shared.GEOMETRY_OFF))
        means.append(metrics.errors(answers, shared.azimuths(test)[None]).mean(axis=1))
        yield [name, str(len(test)), *(f"{mean:.2f}" for mean in means[-1])]
    yield [f"mean{paper}", "", *(f"{mean:.2f}" for mean in np.mean(means, axis=0))]


def experiment(arguments: argparse.Namespace) -> None:
    header = ("object", "test frames", "mean error", "geometry off")
    cars = shared.by_instance(shared.epfl(arguments, "train"))
    common.print_table("Single instance, epfl-cars", header, _rows(arguments, cars, " (paper: 1.31 and 2.06)"))
    folders = sorted(path for path in (arguments.data / "coil20").iterdir() if path.is_dir())
    # Neither the zero nor the sense of the turn matters here.
    toys = {folder.name: read_labelled(folder, convention=Convention(turn="clockwise")) for folder in folders}
    common.print_table("Single instance, coil20", header, _rows(arguments, toys, ""))


if __name__ == "__main__":
    common.run(shared.parser(__doc__), experiment)
