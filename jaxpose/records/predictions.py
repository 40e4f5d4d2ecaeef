"""What `predict` returns."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from jaxpose.records.display import Displayed
from jaxpose.records.samples import Box, Sample

Status = Literal["ok", "no_object", "error"]


@dataclass(frozen=True, eq=False)
class Row:
    """One object, or one picture that has no object or could not be read."""

    sample: Sample
    image_index: int
    status: Status = "ok"
    error: str = ""
    box: Box = (np.nan, np.nan, np.nan, np.nan)
    azimuth: float = np.nan
    confidence: float = np.nan
    runner_up: float = np.nan
    runner_up_mass: float = np.nan
    # Probability per degree, at 0, 1, ..., 359.
    density: np.ndarray = field(default_factory=lambda: np.full(360, np.nan, np.float32), repr=False)
    # The detector's confidence in the box.
    score: float = np.nan
    track: int | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Predictions(Displayed):
    """Arrays with an entry an object. An unreadable picture keeps its place, as NaN; an empty one has none."""

    rows: tuple[Row, ...]

    @property
    def objects(self) -> tuple[Row, ...]:
        return tuple(row for row in self.rows if row.status != "no_object")

    def __len__(self) -> int:
        return len(self.objects)

    def _column(self, name: str, dtype: type = float) -> np.ndarray:
        return np.array([getattr(row, name) for row in self.objects], dtype)

    @property
    def azimuth(self) -> np.ndarray:
        """Degrees in [0, 360)."""
        return self._column("azimuth")

    @property
    def confidence(self) -> np.ndarray:
        """The calibrated probability that the truth lies within 15 degrees of `azimuth`."""
        return self._column("confidence")

    @property
    def density(self) -> np.ndarray:
        return self._column("density", np.float32).reshape(-1, 360)

    @property
    def runner_up(self) -> np.ndarray:
        """The best rival answer, usually the flipped view."""
        return self._column("runner_up")

    @property
    def runner_up_mass(self) -> np.ndarray:
        """The density's mass within 15 degrees of `runner_up`."""
        return self._column("runner_up_mass")

    @property
    def image_index(self) -> np.ndarray:
        return self._column("image_index", int)

    @property
    def boxes(self) -> np.ndarray:
        return self._column("box").reshape(-1, 4)

    @property
    def score(self) -> np.ndarray:
        """The detector's confidence, or NaN for a given box."""
        return self._column("score")

    def __repr__(self) -> str:
        columns = {"azimuth": self.azimuth.round(1), "confidence": self.confidence.round(2)}
        shown = (f"{name}={np.array2string(values, separator=', ', threshold=12)}" for name, values in columns.items())
        return f"Predictions({', '.join(shown)})"
