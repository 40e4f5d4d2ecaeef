"""What a space of viewpoints offers. The maximiser, selection, calibration and the metrics are written against it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
from jaxtyping import Array

# A number or an array of any library. Results have the kind of their arguments.
Points = Any
Score = Callable[[Array], Array]


class Grid(NamedTuple):
    points: Points
    # For each point, the indices of those next to it.
    neighbours: Any


@dataclass(frozen=True)
class Space(ABC):
    """Distances and tangents are in degrees. `distance`, `mirror` and the conversions broadcast over leading axes."""

    # Of a tangent, and of the array that holds one point.
    dimensions: ClassVar[int]
    shape: ClassVar[tuple[int, ...]]
    # The log density of knowing nothing.
    flat: ClassVar[float]

    # How many times a turn about its up axis the object looks the same. Such viewpoints are one point.
    symmetry: int = 1

    @property
    def period_deg(self) -> float:
        return 360.0 / self.symmetry

    @abstractmethod
    def grid(self) -> Grid:
        """Points that cover the space evenly."""

    @abstractmethod
    def distance(self, a: Points, b: Points) -> Points:
        """The angle of the shortest turn between two points."""

    @abstractmethod
    def step(self, point: Array, tangent_deg: Array) -> Array:
        """Move one point along a vector of `dimensions` numbers, by that vector's length."""

    @abstractmethod
    def mirror(self, points: Points, axis_deg: float = 0.0) -> Points:
        """What a mirrored picture shows, for an object that looks symmetric from the azimuth `axis_deg`."""

    @abstractmethod
    def mass_near(self, log_density: Score, point: Array, tolerance_deg: float) -> Array:
        """The probability within the tolerance of one point."""

    @abstractmethod
    def share(self, tolerance_deg: float) -> float:
        """The share of the space that lies within the tolerance of a point."""

    @abstractmethod
    def from_angles(self, angles_deg: Points) -> Points:
        """The points for azimuths, elevations and rolls along a last axis."""

    @abstractmethod
    def angles(self, points: Points) -> Points:
        """Azimuth, elevation and roll along a new last axis. Those that the space lacks are NaN."""


@dataclass(frozen=True)
class Joint:
    """Several points of one space, which move as one. A tangent holds each one's tangent in turn."""

    space: Space
    count: int

    @property
    def dimensions(self) -> int:
        return self.count * self.space.dimensions

    def step(self, points: Array, tangent_deg: Array) -> Array:
        each = points.reshape(self.count, *self.space.shape), tangent_deg.reshape(self.count, -1)
        return jax.vmap(self.space.step)(*each).reshape(points.shape)
