"""`fit`: from labelled pictures to a model."""

import dataclasses
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxpose import methods
from jaxpose.data import sources
from jaxpose.data.convention import Convention
from jaxpose.data.fingerprints import fingerprints
from jaxpose.evaluation import metrics
from jaxpose.geometry import circle
from jaxpose.model.fitted import Model
from jaxpose.records.card import Card, HeldOutError
from jaxpose.records.errors import InputError
from jaxpose.records.samples import Sample
from jaxpose.runtime.progress import note
from jaxpose.training import copies, selection

MIN_SAMPLES = 4
_HELD_OUT = {
    "instance": "on instances left out of training",
    "image": "on pictures left out of training. No instance is named, so this is optimistic if an object "
    "appears in several pictures. An `instance` column keeps each object's pictures together",
    "angle": "on views left out of training. The data show a single instance, so this is optimistic for others",
}


def labelled_samples(
    data: Any, azimuths: Any, *, instances: Any = None, boxes: Any = None, convention: Convention | None, **reading: Any
) -> list[Sample]:
    """The samples of tables and data sets, or of images with their azimuths. Difficult ones are included."""
    if azimuths is not None:
        return sources.label(data, azimuths, instances=instances, boxes=boxes, convention=convention)
    if instances is not None or boxes is not None:
        raise InputError("instances= and boxes= go with images and azimuths. In a table, give them as columns.")
    return sources.read_labelled(data, convention=convention, **reading)


def without_difficult(samples: Sequence[Sample]) -> list[Sample]:
    kept = [sample for sample in samples if not sample.difficult]
    if len(kept) < len(samples):
        note(f"Leaving out {len(samples) - len(kept)} of {len(samples)} rows, which are marked difficult.")
    return kept


def fit(
    data: Any,
    azimuths: Any = None,
    *,
    instances: Any = None,
    boxes: Any = None,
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
    """Learn a category from tables or data set folders, or from images and their `azimuths`.

    `instances` names the physical object in each image, so that the held-out error is honest. `category` picks a
    class from mixed data, and is the name that the detector looks for. With `detect`, training uses the detector's
    boxes that match the labelled ones. Other keywords are settings of the method, such as `backbone` or `bins`.
    """
    if "backbone" in settings and (folder := Path(str(settings["backbone"])).expanduser()).exists():
        # The model must find its weights from any working folder.
        settings["backbone"] = str(folder.absolute())
    configured = methods.configure(method, settings, preset)
    if not 0 <= seed < 2**32:
        raise InputError(f"The seed must be from 0 to 2**32 - 1, not {seed}.")
    reading: dict[str, Any] = {"split": split, "category": category, "format": format, "convention": convention}
    samples = without_difficult(labelled_samples(data, azimuths, instances=instances, boxes=boxes, **reading))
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

    return learn(copies.extract(configured, samples, seed), category=category, convention=convention, seed=seed)


def learn(
    extracted: copies.Copies, *, category: str | None = None, convention: Convention | None = None, seed: int = 0
) -> Model:
    """The second half of `fit`. Many heads can be learned from one extraction."""
    configured, samples = extracted.method, extracted.samples
    hashes = fingerprints(samples)
    folds = selection.assign_folds(samples, hashes, configured.training.folds, seed)
    chosen, learner = selection.select(extracted, folds, jax.random.key(seed))
    params = jax.device_put(learner.fit(extracted.labels(chosen.axis_deg), chosen.strength))
    settled = extracted.method.replace(
        mirror="off" if chosen.axis_deg is None else "on", axis_deg=chosen.axis_deg or 0.0
    )
    held_out = HeldOutError(
        grouped_by=folds.grouping,
        optimistic=folds.grouping != "instance",
        mean_error=round(metrics.mean_error(chosen.error_deg), 2),
        median_error=round(metrics.median_error(chosen.error_deg), 2),
        within_30=round(metrics.share_within(chosen.error_deg, 30), 4),
    )
    card = Card(
        category=category,
        samples=len(samples),
        instances=len({sample.instance for sample in samples} - {None}),
        trained_on_boxes=any(sample.box is not None for sample in samples),
        angle_range=_covered_arc(extracted.labels().azimuth_deg),
        held_out=held_out,
        strength=chosen.strength,
        backbone=extracted.backbone,
        convention=dataclasses.asdict(convention or Convention()),
        seed=seed,
        jaxpose_version=version("jaxpose"),
    )
    if configured.training.mirror == "auto":
        note(
            "Mirrored pictures are not used: the held-out data show no plane of symmetry that helps."
            if chosen.axis_deg is None
            else f"Mirrored pictures are used, with the plane of symmetry at {chosen.axis_deg:.0f} degrees."
        )
    errors = f"mean {held_out.mean_error:.1f}, median {held_out.median_error:.1f} degrees"
    note(f"Held-out error: {errors}, {_HELD_OUT[folds.grouping]}.")
    return Model(settled, params, chosen.calibration, np.unique(hashes), card)


def _covered_arc(angles_deg: np.ndarray) -> list[float]:
    """The first and last angle of the shortest rising arc that holds every label, unless they go all round."""
    ordered, gaps = circle.gaps(angles_deg)
    widest = int(np.argmax(gaps))
    if gaps[widest] <= 45:
        return [0.0, 360.0]
    return [round(float(ordered[(widest + 1) % len(ordered)]), 2), round(float(ordered[widest]), 2)]
