"""What the rest of jaxpose needs of a detector."""

from collections.abc import Iterable, Iterator
from typing import Protocol, TypeVar

import numpy as np
from jaxtyping import Float

from jaxpose.data.crops import Picture

Tag = TypeVar("Tag")
# x1, y1, x2, y2 in pixels and the score, best first.
Found = Float[np.ndarray, "objects 5"]


class Detector(Protocol):
    def find(self, jobs: Iterable[tuple[Tag, Picture | None]]) -> Iterator[tuple[Tag, Found | None]]:
        """The objects in each picture, in order. A job without a picture only keeps its place."""
