"""`fit`: from labelled pictures to a model."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxpose import methods
from jaxpose.data.convention import Convention
from jaxpose.geometry import circle
from jaxpose.methods.parts import Head
from jaxpose.model import starting
from jaxpose.model.fitted import Model
from jaxpose.model.labels import labelled_samples
from jaxpose.model.learning import learn
from jaxpose.records.errors import InputError
from jaxpose.records.samples import Sample
from jaxpose.report.text import fit_notes
from jaxpose.runtime.progress import note
from jaxpose.training import copies

MIN_SAMPLES = 4


def without_difficult(samples: Sequence[Sample]) -> list[Sample]:
    kept = [sample for sample in samples if not sample.difficult]
    if len(kept) < len(samples):
        note(f"Leaving out {len(samples) - len(kept)} of {len(samples)} rows, which are marked difficult.")
    return kept


def fit(
    data: Any,
    azimuths: Any = None,
    *,
    elevations: Any = None,
    rolls: Any = None,
    instances: Any = None,
    boxes: Any = None,
    from_: Model | str | Path | None = "auto",
    method: str = "vit",
    preset: str | None = None,
    category: str | None = None,
    split: str | None = None,
    format: str | None = None,
    convention: Convention | None = None,
    detect: bool = False,
    seed: int = 0,
    **settings: Any,
) -> Model:
    """Learn a category from labelled pictures.

    Args:
        data: One or several tables, data set folders or captures; a list of `Sample`; or n pictures, with `azimuths`.
        azimuths: For pictures, n angles in degrees.
        elevations: For pictures, n angles in degrees, with NaN where one is unknown.
        rolls: As `elevations`.
        instances: For pictures, the name of the physical object in each, so that the held-out error is honest.
        boxes: For pictures, n rows of x1, y1, x2, y2. Without them, each picture is one crop.
        from_: The model to start from, or None. The default method starts from `any`.
        method: "vit", "cnn", "fisher", "bow" or "generative".
        preset: A named group of settings, such as "fast", "accurate" or "paper".
        category: Picks a class from mixed data, and is the name that the detector looks for.
        split: The part of the data to use. By default it is the training part.
        format: The data's format, where it is not recognised.
        convention: How the data's angles and boxes are measured.
        detect: Train on the detector's boxes that match the labelled ones.
        seed: The seed of all random choices.
        **settings: Settings of the method, such as `backbone` or `bins`.

    Returns:
        A `Model`. Its `info["held_out"]` has the cross-validated errors.

    >>> jaxpose.fit(synthetic.turntable(range(2), 12), copies=0, mirror="off")
    Model(method='vit', category=None, samples=24)
    """
    configured = methods.configure(method, settings, preset)
    if not 0 <= seed < 2**32:
        raise InputError(f"The seed must be from 0 to 2**32 - 1, not {seed}.")
    reading: dict[str, Any] = {"split": split, "category": category, "format": format, "convention": convention}
    columns = {"elevations": elevations, "rolls": rolls, "instances": instances, "boxes": boxes}
    labelled = labelled_samples(data, azimuths, columns=columns, backbone=settings.get("backbone"), **reading)
    samples = without_difficult(labelled)
    category = category or next((sample.category for sample in samples if sample.category), None)
    if detect:
        if not category:
            raise InputError("Training on the detector's boxes needs a name to detect. Add `category=NAME`.")
        from jaxpose.detection.finder import detected_samples

        samples = detected_samples(samples, category)
    angles = circle.wrap(np.array([sample.azimuth_deg for sample in samples], float))
    if len(samples) < MIN_SAMPLES or len(np.unique(angles)) < 2:
        raise InputError(
            f"Fitting needs at least {MIN_SAMPLES} labelled objects at 2 or more angles, and the data have "
            f"{len(samples)} at {len(np.unique(angles))}. A few hundred, all round the object, work well."
        )

    copies.check_pictures(samples)
    if starting.builds_on(configured):
        settings = settings if "tilt" in settings else {"tilt": _tilt(samples), **settings}
    facts: dict[str, Any] = {"category": category, "convention": convention, "data_kinds": list(labelled.kinds)}

    def attempt(start: tuple[Model, str] | None) -> Model:
        values = starting.inherited_settings(start[0], configured, settings) if start else settings
        if str(values.get("tilt")).lower() != "none":
            # A squeezed box distorts elevation and roll, unless bars tell its shape.
            values = {"keep_shape": 0.4, **values}
        settled, inherited = (
            methods.configure(method, values, preset),
            start and (start[0].params, start[0].card.backbone),
        )
        return learn(
            copies.extract(settled, _as_learned(samples, settled.head), seed, inherited),
            start=start,
            seed=seed,
            **facts,
        )

    model = attempt(starting.choose(from_, configured, settings))
    if from_ == "auto" and starting.is_lost(model.card):
        note("The model any does not understand these objects, so a fit from nothing is tried too.")
        plain = attempt(None)
        model = model if starting.clearly_better(model.card, plain.card) else plain
    for message, problem in fit_notes(model.card, model.method.training.axis_deg, model.method.training.mirror == "on"):
        note(message, problem=problem)
    return model


def _tilt(samples: Sequence[Sample]) -> str | None:
    """Which angles beside the azimuth have labels enough."""
    names = []
    for name in ("elevation", "roll"):
        known = [angle for sample in samples if (angle := getattr(sample, f"{name}_deg")) is not None]
        if len(known) >= MIN_SAMPLES:
            names.append(name)
            note(f"Learning the {name} from {len(known)} labels, from {min(known):.0f} to {max(known):.0f} degrees.")
        elif known:
            note(f"The {name} is not learned: it needs {MIN_SAMPLES} labels, and has {len(known)}.", problem=True)
    return "both" if len(names) == 2 else next(iter(names), None)


def _as_learned(samples: Sequence[Sample], head: Head) -> list[Sample]:
    """A density over rotations needs all three angles. One that is never answered stands at 0."""
    if len(head.axes) == 1 or all(head.learned):
        return list(samples)
    level: dict[str, Any] = {"roll_deg" if head.learned[1] else "elevation_deg": 0.0}
    return [dataclasses.replace(sample, **level) for sample in samples]
