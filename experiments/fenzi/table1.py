"""Table 1: a class model on epfl-cars, with the 50% split or leaving one car out."""

import argparse
import functools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from experiments import common
from experiments.fenzi import shared
from jaxpose import Model, circle, methods, metrics
from jaxpose.training import copies

HEADER = ("matching", "best 90%", "best 95%", "mean", "median", "s.e. of the mean", "mean less the first row's")
PAPER, PAPER_BASELINE, NO_FIGURES = (12.67, 17.77, 23.38), (14.51, 22.83, 31.27), (None, None, None)


class Row(NamedTuple):
    name: str
    errors: np.ndarray
    # The car of each error. Frames of one car are not independent.
    cars: np.ndarray
    paper: tuple[float | None, ...] = NO_FIGURES


def standard_error(values: np.ndarray, cars: np.ndarray) -> float:
    """Of the mean over all frames, with each car as one independent draw."""
    sums = np.bincount(np.unique(cars, return_inverse=True)[1], values - values.mean())
    return float(np.sqrt(np.sum(sums**2) * len(sums) / max(len(sums) - 1, 1)) / len(values))


def _cells(rows: Iterable[Row]) -> Iterator[list[str]]:
    first = None
    for name, errors, cars, paper in rows:
        means = (metrics.trimmed_mean(errors, 0.9), metrics.trimmed_mean(errors, 0.95), metrics.mean_error(errors))
        figures = f"{metrics.median_error(errors):.1f}", f"{standard_error(errors, cars):.1f}"
        gap = "" if first is None else f"{np.mean(errors - first):+.1f} ± {standard_error(errors - first, cars):.1f}"
        yield [name, *map(common.beside, means, paper), *figures, gap]
        first = errors if first is None else first


def _variants(arguments: argparse.Namespace, model: Model) -> dict[str, dict[str, Any]]:
    variants = {"graph": shared.GRAPH, "geometry off": shared.GEOMETRY_OFF}
    if not arguments.ablate:
        return variants
    variants["five equal candidates"] = {"geometry": False, "candidates": 5}
    if model.method.settings["printed"]:
        return variants | {"graph, inverse=true": {"inverse": True}, "graph, no regressors": {"bandwidth": 1e9}}
    return variants | {"graph, printed=true": {"printed": True}}


def half_split(arguments: argparse.Namespace) -> Iterator[Row]:
    train, test = shared.epfl(arguments, "train"), shared.epfl(arguments, "test")[:: arguments.stride]
    cars, truth = np.array([sample.instance for sample in test]), shared.azimuths(test)
    model = shared.fit(arguments, train)
    if arguments.out:
        model.save(arguments.out)
    variants = _variants(arguments, model)
    scores = dict(zip(variants, shared.scores(model, test, *variants.values()), strict=True))
    for name, score in scores.items():
        yield Row(name, metrics.errors(shared.best(score), truth), cars, PAPER if name == "graph" else NO_FIGURES)
    if model.method.settings["printed"]:
        classified = shared.classify(train, test, method="fisher", preset="paper")
        name = f"geometry off, with a classifier ({shared.share_in_bin(classified, test):.0%} right)"
        yield Row(name, metrics.errors(shared.best(scores["geometry off"], classified), truth), cars, PAPER_BASELINE)
    if arguments.ablate and model.method.settings["location_weight"]:
        blind = shared.fit(arguments, train, location_weight=0.0, mirror=model.method.training.mirror)
        for name, answers in zip(variants, shared.best(shared.scores(blind, test, *variants.values())), strict=True):
            yield Row(f"location_weight=0: {name}", metrics.errors(answers, truth), cars)


def leave_one_out(arguments: argparse.Namespace) -> Iterator[Row]:
    """Features are computed once. Cars are symmetric about azimuth 0, so no fold decides on mirroring."""
    samples = [*shared.epfl(arguments, "train"), *shared.epfl(arguments, "test")]
    method = methods.configure("generative", dict(arguments.settings), shared.preset(arguments))
    extracted = copies.extract(method, samples)
    method, labels = extracted.method, extracted.labels(None if method.training.mirror == "off" else 0.0)
    learner = method.head.learner(extracted.params, extracted.rows.features)
    car_of_copy = np.array([sample.instance for sample in samples])[extracted.rows.sample]
    answer = jax.jit(jax.vmap(lambda item: circle.maximise(functools.partial(method.head.score, item)).azimuth_deg))
    evidence: list[jax.Array] = []
    asked: list[int] = []
    for car in np.unique(car_of_copy):
        held = car_of_copy == car
        rows = np.flatnonzero(held & ~extracted.rows.mirrored & (extracted.rows.copy == 0))[:: arguments.stride]
        evidence.append(learner.held_out(labels.select(~held[labels.rows]), rows, learner.strengths[0])[0])
        asked.extend(rows)
    errors = metrics.errors(answer(np.concatenate(evidence)), shared.azimuths(samples)[extracted.rows.sample[asked]])
    yield Row("graph", errors, car_of_copy[asked], (15.53, 19.27, 24.53))


def experiment(arguments: argparse.Namespace) -> None:
    name, rows = ("leave one out", leave_one_out) if arguments.leave_one_out else ("50% split", half_split)
    title = f"Table 1, {name}: errors in degrees (the paper's, on other crops)"
    common.print_table(title, HEADER, _cells(rows(arguments)))


if __name__ == "__main__":
    parser = shared.parser(__doc__)
    parser.add_argument("--leave-one-out", action="store_true", help="train on 19 cars, 20 times")
    parser.add_argument("--ablate", action="store_true", help="with the 50%% split, add rows that leave one part out")
    parser.add_argument("--stride", type=int, default=1, help="test on one frame in so many")
    parser.add_argument("--out", type=Path, help="save the 50%% split's model, for table2")
    common.run(parser, experiment)
