"""Table 1: a class model on epfl-cars, with the 50% split or leaving one car out."""

import argparse
import functools
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np

from experiments import common
from experiments.fenzi import shared
from jaxpose import circle, methods, metrics
from jaxpose.training import copies

HEADER = ("matching", "best 90%", "best 95%", "mean", "median")
NO_FIGURES = (None, None, None)


def _row(name: str, errors: np.ndarray, paper: tuple[float | None, ...] = NO_FIGURES) -> list[str]:
    means = (metrics.trimmed_mean(errors, 0.9), metrics.trimmed_mean(errors, 0.95), metrics.mean_error(errors))
    return [name, *map(common.beside, means, paper), f"{metrics.median_error(errors):.1f}"]


def half_split(arguments: argparse.Namespace) -> Iterator[list[str]]:
    train, test = shared.epfl(arguments, "train"), shared.epfl(arguments, "test")[:: arguments.stride]
    model = shared.fit(arguments, train)
    if arguments.out:
        model.save(arguments.out)
    yield _row("graph matching", shared.errors(model, test), (12.67, 17.77, 23.38))
    yield _row("geometry off", shared.errors(shared.without_geometry(model), test), (14.51, 22.83, 31.27))
    if arguments.ablate:
        yield _row("five equal candidates", shared.errors(shared.without_geometry(model, candidates=5), test))
        blind = shared.fit(arguments, train, location_weight=0.0, mirror=model.method.training.mirror)
        yield _row("graph matching, location_weight=0", shared.errors(blind, test))
        yield _row("geometry off, location_weight=0", shared.errors(shared.without_geometry(blind), test))


def leave_one_out(arguments: argparse.Namespace) -> Iterator[list[str]]:
    """Features are computed once. Cars are symmetric about azimuth 0, so no fold decides on mirroring."""
    samples = [*shared.epfl(arguments, "train"), *shared.epfl(arguments, "test")]
    method = methods.configure("generative", dict(arguments.settings), shared.preset(arguments))
    extracted = copies.extract(method, samples)
    method, labels = extracted.method, extracted.labels(None if method.training.mirror == "off" else 0.0)
    learner = method.head.learner(extracted.params, extracted.rows.features)
    car_of_copy = np.array([sample.instance for sample in samples])[extracted.rows.sample]
    answer = jax.jit(jax.vmap(lambda item: circle.maximise(functools.partial(method.head.score, item)).azimuth_deg))
    evidence: list[jax.Array] = []
    truth: list[float] = []
    for car in np.unique(car_of_copy):
        held = car_of_copy == car
        rows = np.flatnonzero(held & ~extracted.rows.mirrored & (extracted.rows.copy == 0))[:: arguments.stride]
        evidence.append(learner.held_out(labels.select(~held[labels.rows]), rows, learner.strengths[0])[0])
        truth.extend(shared.azimuths(samples)[extracted.rows.sample[rows]])
    yield _row("graph matching", metrics.errors(answer(np.concatenate(evidence)), truth), (15.53, 19.27, 24.53))


def experiment(arguments: argparse.Namespace) -> None:
    name, rows = ("leave one out", leave_one_out) if arguments.leave_one_out else ("50% split", half_split)
    common.print_table(f"Table 1, {name}: errors in degrees (the paper's, on other crops)", HEADER, rows(arguments))


if __name__ == "__main__":
    parser = shared.parser(__doc__)
    parser.add_argument("--leave-one-out", action="store_true", help="train on 19 cars, 20 times")
    parser.add_argument("--ablate", action="store_true", help="with the 50%% split, add rows with less geometry")
    parser.add_argument("--stride", type=int, default=1, help="test on one frame in so many")
    parser.add_argument("--out", type=Path, help="save the 50%% split's model, for table2")
    common.run(parser, experiment)
