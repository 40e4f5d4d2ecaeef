"""What the order of `jaxpose label` is worth, with a simulated labeller who gives each object its published label.

    python -m experiments.label_order DATA [--held-out]

For each class of pascal3d/seven-train, the page's head learns from objects in the page's order, or in a random one,
and is scored on seven-val. Each run draws a pool of 70% of the pictures. With --held-out, the other 30% are scored
instead, which is how the order was chosen.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import jaxpose
from experiments import common
from jaxpose import Sample
from jaxpose.data.sources import read_labelled
from jaxpose.evaluation import metrics
from jaxpose.labelling.refitting import Fitting, labels_of
from jaxpose.labelling.suggesting import Suggester

POOL_SHARE, PAGE_LABELS, RANDOM_LABELS, SHUFFLES = 0.7, 20, (20, 30, 40), 3


def page_order(fitting: Fitting, samples: Sequence[Sample], pool: np.ndarray) -> np.ndarray:
    """As on the page, an object is chosen while the two before it still lack their labels."""
    truth, chosen = labels_of(samples), np.zeros(0, int)
    for _ in range(PAGE_LABELS):
        rest = np.setdiff1d(pool, chosen)
        densities = fitting.suggestions(truth.select(chosen[:-2]), rest).density
        chosen = np.append(chosen, fitting.order(chosen, rest, densities, 1))
    return chosen


def runs(
    suggester: Suggester, train: Sequence[Sample], val: Sequence[Sample], count: int
) -> Iterator[dict[str, np.ndarray]]:
    """For one class, each run's mean error, median error and share within 30 degrees, by the labels that it had."""
    samples = [*train, *val]
    fitting = Fitting(suggester.model, [stored for seen in suggester.read(samples, search=False) for _, stored in seen])
    truth, picture = labels_of(samples), np.unique([str(sample.image) for sample in train], return_inverse=True)[1]

    def figures(labelled: np.ndarray, scored: np.ndarray) -> np.ndarray:
        answers_deg = fitting.suggestions(truth.select(labelled), scored).angles_deg[:, 0]
        error = metrics.errors(answers_deg, truth.azimuth_deg[scored])
        return np.array([metrics.mean_error(error), metrics.median_error(error), 100 * metrics.share_within(error, 30)])

    for seed in range(count):
        random = np.random.default_rng(seed)
        in_pool = random.permutation(picture.max() + 1)[picture] < POOL_SHARE * (picture.max() + 1)
        pool, scored = np.flatnonzero(in_pool), len(train) + np.arange(len(val)) if val else np.flatnonzero(~in_pool)
        shuffles = [random.permutation(pool) for _ in range(SHUFFLES)]
        yield {
            "none": figures(pool[:0], scored),
            f"{PAGE_LABELS} in the page's order": figures(page_order(fitting, samples, pool), scored),
            **{f"{n} at random": np.mean([figures(one[:n], scored) for one in shuffles], 0) for n in RANDOM_LABELS},
        }


def experiment(arguments: argparse.Namespace) -> None:
    suggester, folder = Suggester(jaxpose.load(arguments.model)), arguments.data / "pascal3d"
    train = read_labelled(folder / "seven-train.csv", mixed=True)
    val = [] if arguments.held_out else read_labelled(folder / "seven-val.csv", mixed=True)
    results = defaultdict(list)
    for category in sorted({sample.category for sample in train}):
        own = ([sample for sample in part if sample.category == category] for part in (train, val))
        of_class = list(runs(suggester, *own, arguments.runs))
        for name in of_class[0]:
            results[name].append([run[name] for run in of_class])

    def cells(by_class: list) -> list[str]:
        by_run = np.mean(by_class, axis=0)
        errors = by_run.std(axis=0, ddof=1) / np.sqrt(len(by_run))
        return [f"{mean:.1f} ± {error:.1f}" for mean, error in zip(by_run.mean(axis=0), errors, strict=True)]

    header = ("labels a class", "mean error", "median error", "within 30, %")
    rows = ([name, *cells(by_class)] for name, by_class in results.items())
    common.print_table("Class means, with their standard errors over runs", header, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA", help="the folder that holds pascal3d")
    parser.add_argument("--held-out", action="store_true", help="score on a part of seven-train")
    parser.add_argument("--model", default="any")
    parser.add_argument("--runs", type=int, default=8)
    common.run(parser, experiment)
