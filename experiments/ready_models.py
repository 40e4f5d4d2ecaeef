"""Rebuild the ready models, from renders and `train` tables only.

python -m experiments.ready_models DATA [any] [car] [face] --work DIR

`any` trains for about 65 minutes of one core. It keeps checkpoints in DIR, and the same command resumes.
`car` takes about 40 minutes.
"""

import argparse
import dataclasses
from importlib.metadata import version
from pathlib import Path

import jax
import numpy as np
from safetensors.numpy import load_file

import jaxpose
from experiments import common
from experiments.any import training
from experiments.any.sources import SOURCES
from jaxpose import methods
from jaxpose.data.sources import read_labelled
from jaxpose.detection.finder import detected_samples
from jaxpose.heads.linear import LinearHead
from jaxpose.methods.parts import Params
from jaxpose.methods.patches import BELIEF_GAIN, BELIEFS
from jaxpose.model import file
from jaxpose.records.card import Card, Source
from jaxpose.training import calibration, copies
from jaxpose.training.trials import DEGRADED_WEIGHT

TERMS = "trained on {} for non-commercial research, so use it for research only. See the model card, docs/models.md."
ABOUT_ANY = (
    "It was trained on renders and openly licensed backgrounds, and on no labelled photograph. The training parts of "
    "PASCAL3D+, the EPFL cars, AFLW and ETH-80 chose its settings and fitted the few numbers of its calibration."
)
# Each table, and one in how many of its rows.
CALIBRATING = {"pascal3d/seven-train": 1, "epfl-cars/train": 2, "faces/aflw3d-train": 6, "eth80/cow3d-train": 4}


def _read(data: Path, table: str) -> list[jaxpose.Sample]:
    return read_labelled([data / f"{table}.csv"], mixed=True)


def wrap(weights: Path, samples: list[jaxpose.Sample]) -> jaxpose.Model:
    """A model whose head passes on the trained readout's beliefs, calibrated on the samples."""
    rows, columns = training.GRID
    framing = {
        "context": training.FRAMING.context,
        "keep_shape": training.FRAMING.keep_shape,
        "aspect": round(columns / rows, 2),
    }
    method = methods.configure(
        "vit", {"patches": rows * columns, "cells": 0, "tilt": "both", "mirror": "on", **framing}
    )
    network, backbone = method.encoder.load_backbone()
    encoder = method.encoder.restore(file.nest({k: v.astype(np.float16) for k, v in load_file(weights).items()}))
    head = LinearHead(np.eye(BELIEFS, dtype=np.float32) / BELIEF_GAIN, np.zeros(BELIEFS, np.float32))
    params = jax.device_put(Params(network, encoder, head))

    kinds = [[(copies.PLAIN, False)] + [(copies.DEGRADED, False)] * (index % 8 == 0) for index in range(len(samples))]
    computed = copies.compute(method, params, samples, kinds)
    truth = copies.Copies(method, params, backbone, samples, computed, np.empty(0)).truth()
    weight = np.where(computed.copy == copies.PLAIN, 1.0, 8 * DEGRADED_WEIGHT)
    calibrated, _ = calibration.calibrate(
        method.head, calibration.Trials(computed.inherited, np.ones((len(weight), 0)), truth, weight)
    )
    card = Card(
        category=None,
        any_category=True,
        samples=0,
        instances=0,
        trained_on_boxes=False,
        angle_range=[0.0, 360.0],
        held_out=None,
        strength=None,
        backbone=backbone,
        convention={},
        sources=[Source(*source) for source in SOURCES],
        about=ABOUT_ANY,
        seed=0,
        jaxpose_version=version("jaxpose"),
    )
    return jaxpose.Model(method, params, calibrated, np.empty(0, "<u8"), card)


def any_object(data: Path, work: Path) -> jaxpose.Model:
    samples = [sample for table, step in CALIBRATING.items() for sample in _read(data, table)[::step]]
    return wrap(training.train(data, work), samples)


def _for_research(model: jaxpose.Model, pictures: str) -> jaxpose.Model:
    # Rounding to half precision halves the file.
    encoder, head = jax.tree.map(lambda x: x.astype(np.float16).astype(np.float32), model.params[1:])
    card = dataclasses.replace(model.card, terms=TERMS.format(f"{pictures} pictures, which are released"))
    return dataclasses.replace(model, params=Params(model.params.backbone, encoder, head), card=card)


def car(data: Path, work: Path) -> jaxpose.Model:
    # Neighbouring turntable frames add little, and would outweigh the street cars.
    street = read_labelled([data / "pascal3d/seven-train.csv"], category="car")
    samples = street + _read(data, "epfl-cars/train")[::3]
    # Street cars need the larger network. A fit from `any` has a tenth fewer of them within 30 degrees.
    model = jaxpose.fit(samples, category="car", preset="accurate", mirror="on", harsh=0.1, any_roll=0.1)
    return _for_research(model, "PASCAL3D+ and EPFL Multi-View Car")


def face(data: Path, work: Path) -> jaxpose.Model:
    # Each set draws its boxes differently, and the detector's are a third kind, so the model sees all three.
    wild, studio = _read(data, "faces/aflw3d-train"), _read(data, "faces/pointing04-train")
    samples = detected_samples(wild[::2], "face") + wild[1::2] + studio[::3]
    # The detector finds no backs of heads, so confidence need not allow for them.
    model = jaxpose.fit(
        samples, category="face", mirror="on", max_views=5000, harsh=0.25, any_roll=0.2, all_sides=False
    )
    return _for_research(model, "AFLW2000-3D and Pointing'04")


BUILDERS = {"any": any_object, "car": car, "face": face}


def main(arguments: argparse.Namespace) -> None:
    for name in arguments.names:
        with jaxpose.show_progress():
            BUILDERS[name](arguments.data, arguments.work).save(file.READY_MODELS / f"{name}.safetensors")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA", help="the folder that holds the renders and the data sets")
    parser.add_argument("names", nargs="*", default=list(BUILDERS))
    parser.add_argument(
        "--work", type=Path, default=Path("build/any"), metavar="DIR", help="for the checkpoints of any"
    )
    common.run(parser, main)
