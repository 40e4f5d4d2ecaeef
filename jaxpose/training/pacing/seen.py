"""What is known of a capture's pictures, and the error for when that is not enough."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxpose.training.pacing import circling


class Untrusted(Exception):
    """The pictures do not give the angles. The message says why, and `frame` where."""

    def __init__(self, reason: str, frame: int | None = None) -> None:
        super().__init__(reason)
        self.frame = frame


class UnknownDirection(Untrusted):
    pass


class TooRound(Untrusted):
    def __init__(
        self, reason: str = "its looks change too little as it turns, and no points on it could be followed round"
    ) -> None:
        super().__init__(reason)


class Seen(NamedTuple):
    # Between frames, the same by the backbone alone, and from each frame to each frame's mirror image. See `path`.
    distances: Float[np.ndarray, "frames frames"]
    plain: Float[np.ndarray, "frames frames"]
    mirrored: Float[np.ndarray, "frames frames"]
    # A model's opinion of each frame's azimuth.
    densities: Float[np.ndarray, "frames 360"]
    # The sums of `motion.leftward` and of `motion.crossing` since the first frame.
    moved: Float[np.ndarray, " frames"]
    crossed: Float[np.ndarray, " frames"]
    # Unit vectors that tell what is shown, more than from where.
    summaries: Float[np.ndarray, "frames d"]
    swings: circling.Swings

    def of(self, frames: np.ndarray) -> "Seen":
        pairs = np.ix_(frames, frames)
        return Seen._make([*(values[pairs] for values in self[:3]), *(values[frames] for values in self[3:])])
