"""What a model file says of its model."""

from dataclasses import dataclass
from typing import Any, Literal

Grouping = Literal["instance", "image", "angle"]


@dataclass(frozen=True)
class Backbone:
    # A hub id, or a folder.
    id: str
    checksum: str


@dataclass(frozen=True)
class HeldOutError:
    """Of the azimuth in degrees, by cross-validation."""

    # What the folds kept together. "angle" is for a single instance.
    grouped_by: Grouping
    optimistic: bool
    mean_error: float
    median_error: float
    within_30: float


@dataclass(frozen=True, kw_only=True)
class Card:
    category: str | None
    samples: int
    instances: int
    trained_on_boxes: bool
    # The first and last azimuth of the shortest rising arc that holds every label.
    angle_range: list[float]
    held_out: HeldOutError
    strength: float
    backbone: Backbone | None
    # How the training labels were read: the fields of a `Convention`.
    convention: dict[str, Any]
    terms: str | None = None
    seed: int
    jaxpose_version: str
