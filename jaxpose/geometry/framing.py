"""How a box becomes a crop of fixed size."""

from typing import NamedTuple

# Boxes longer than this, relative to the crop, are all framed alike.
MAX_ELONGATION = 4.0


class Framing(NamedTuple):
    width: int
    height: int
    # The margin around a box, as a share of its width and height.
    context: float = 0.0
    # 0 stretches a box over the whole crop, and 1 keeps its shape between grey bars. Any bars tell a network the shape.
    keep_shape: float = 0.0

    def inner(self, box_width: float, box_height: float) -> tuple[int, int]:
        """The width and height that a box takes, in the middle of the crop. Both bars are equally thick."""
        elongation = max(box_width, 1e-6) / max(box_height, 1e-6) * self.height / self.width
        shape = min(max(elongation, 1 / MAX_ELONGATION), MAX_ELONGATION) ** self.keep_shape
        across, down = round(self.width * (1 - min(shape, 1)) / 2), round(self.height * (1 - min(1 / shape, 1)) / 2)
        return self.width - 2 * across, self.height - 2 * down
