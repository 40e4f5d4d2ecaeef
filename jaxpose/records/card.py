"""What a model file says of its model."""

from dataclasses import dataclass, field
from typing import Any, Literal

Grouping = Literal["instance", "image", "angle"]


@dataclass(frozen=True)
class Backbone:
    # A hub id, or a folder's name.
    id: str
    checksum: str
    # The hub's commit. A folder has none.
    revision: str | None = None


@dataclass(frozen=True)
class Source:
    """Something that a ready model was made from."""

    name: str
    licence: str
    credit: str


@dataclass(frozen=True)
class Start:
    """The model that `fit` started from."""

    name: str
    # The share of its score that the azimuth keeps.
    trust: float
    # The new model's azimuth for the start's 0.
    offset_deg: float
    # The share of the labels that it had within 30 degrees by itself.
    within_30: float


@dataclass(frozen=True)
class HeldOutError:
    """Of the azimuth in degrees, by cross-validation."""

    # What the folds kept together. "angle" is for a single instance.
    grouped_by: Grouping
    optimistic: bool
    mean_error: float
    median_error: float
    within_30: float
    # The mean error on new objects of the kind lies between these with a probability of about 90%.
    mean_error_interval: list[float] | None = None
    # Whether too few independent objects were held out for these figures to be relied on.
    too_few: bool = False
    rotation_mean_error: float | None = None


@dataclass(frozen=True, kw_only=True)
class Card:
    category: str | None
    # Whether it is meant for objects of every category, and is not merely unnamed.
    any_category: bool = False
    samples: int
    instances: int
    trained_on_boxes: bool
    # The first and last azimuth of the shortest rising arc that holds every label.
    angle_range: list[float]
    # Rising arcs of azimuth that hold no label.
    unlabelled_arcs: list[list[float]] = field(default_factory=list)
    held_out: HeldOutError | None
    strength: float | None
    started_from: Start | None = None
    backbone: Backbone | None
    # How the training labels were read: the fields of a `Convention`.
    convention: dict[str, Any]
    # The kinds of data that the convention described.
    data_kinds: list[str] | None = None
    terms: str | None = None
    sources: list[Source] = field(default_factory=list)
    about: str | None = None
    seed: int
    jaxpose_version: str
