"""Rebuild the ready models, from `train` tables only.

python -m experiments.ready_models DATA [car] [face]
"""

import argparse
from pathlib import Path

import jaxpose
from jaxpose.data.sources import read_labelled
from jaxpose.model.file import READY_MODELS

TERMS = "trained on {} for non-commercial research, so use it for research only. See the model card, docs/models.md."


def car(data: Path) -> jaxpose.Model:
    # Neighbouring turntable frames add little, and would outweigh the street cars.
    samples = read_labelled([data / "pascal3d/car-train.csv"]) + read_labelled([data / "epfl-cars/train.csv"])[::3]
    model = jaxpose.fit(samples, category="car", preset="accurate", mirror="on")
    model.facts["terms"] = TERMS.format("PASCAL3D+ and EPFL Multi-View Car pictures, which are released")
    return model


def face(data: Path) -> jaxpose.Model:
    # Each set draws its boxes differently, and the detector's are a third kind, so the model sees all three.
    from jaxpose.detection.finder import detected_samples

    wild, studio = (read_labelled([data / f"faces/{name}-train.csv"]) for name in ("aflw", "pointing04"))
    samples = detected_samples(wild[::2], "face") + wild[1::2] + studio[::3]
    model = jaxpose.fit(samples, category="face", mirror="on", context=0.1, aspect=1.0, patches=144)
    model.facts["terms"] = TERMS.format("AFLW2000-3D and Pointing'04 pictures, which are released")
    return model


def main() -> None:
    builders = {"car": car, "face": face}
    parser = argparse.ArgumentParser(description="Rebuild the ready models.")
    parser.add_argument("data", type=Path, help="the folder that holds epfl-cars, pascal3d and faces")
    parser.add_argument("names", nargs="*", default=list(builders))
    arguments = parser.parse_args()
    for name in arguments.names:
        builders[name](arguments.data).save(READY_MODELS / f"{name}.safetensors")


if __name__ == "__main__":
    main()
