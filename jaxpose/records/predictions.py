"""What `predict` returns."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from jaxpose.geometry import rotations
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
    # NaN where the model has not learned them.
    elevation: float = np.nan
    roll: float = np.nan
    rotation_confidence: float = np.nan
    # NaN unless the camera is known.
    heading: float = np.nan
    # The name of the likeliest view, such as "front-left", where `views` asks for it.
    view: str | None = None
    view_probability: float = np.nan


@dataclass(frozen=True, eq=False, repr=False)
class Predictions(Displayed):
    """What `predict` returns: NumPy arrays with an entry for each of the n objects.

    A picture that could not be read keeps its place, as NaN. One in which nothing was found has no entry.
    """

    rows: tuple[Row, ...]

    @property
    def objects(self) -> tuple[Row, ...]:
        """A record for each object, with its `sample`, `status`, `error`, box and angles."""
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
    def elevation(self) -> np.ndarray:
        """Degrees in [-90, 90], positive when seen from above. NaN where the model has not learned it."""
        return self._column("elevation")

    @property
    def roll(self) -> np.ndarray:
        """Degrees in [-180, 180), positive counterclockwise in the picture. NaN where the model has not learned it."""
        return self._column("roll")

    @property
    def rotation(self) -> np.ndarray:
        """Matrices of shape (n, 3, 3), from the object's frame to OpenCV's camera frame."""
        return rotations.from_angles(self.azimuth, self.elevation, self.roll)

    @property
    def rotation_confidence(self) -> np.ndarray:
        """The calibrated probability that the true rotation lies within 15 degrees of `rotation`."""
        return self._column("rotation_confidence")

    @property
    def head_pose(self) -> np.ndarray:
        """Signed yaw, pitch and roll as head-pose tools give them, with shape (n, 3)."""
        return np.stack(rotations.to_head_pose(self.rotation), axis=-1)

    @property
    def heading(self) -> np.ndarray:
        """The azimuth relative to the camera's optical axis. NaN unless a `camera` was given."""
        return self._column("heading")

    @property
    def view(self) -> np.ndarray:
        """The name of each object's view, such as "front-left". Empty unless `views` was given."""
        return np.array([row.view or "" for row in self.objects], str)

    @property
    def view_probability(self) -> np.ndarray:
        """The probability that the truth lies in `view`."""
        return self._column("view_probability")

    @property
    def track(self) -> np.ndarray:
        """A number that follows one object through a video, or -1 in a still picture."""
        return np.array([-1 if row.track is None else row.track for row in self.objects], int)

    @property
    def density(self) -> np.ndarray:
        """The probability of each whole degree of azimuth, with shape (n, 360)."""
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
        """The place, among the inputs, of the picture that each object came from."""
        return self._column("image_index", int)

    @property
    def boxes(self) -> np.ndarray:
        """Rows of x1, y1, x2, y2 in pixels, with shape (n, 4)."""
        return self._column("box").reshape(-1, 4)

    @property
    def score(self) -> np.ndarray:
        """The detector's confidence, or NaN for a given box."""
        return self._column("score")

    def __repr__(self) -> str:
        columns = {"azimuth": self.azimuth.round(1), "confidence": self.confidence.round(2)}
        shown = (f"{name}={np.array2string(values, separator=', ', threshold=12)}" for name, values in columns.items())
        return f"Predictions({', '.join(shown)})"
