"""A pinhole camera, which turns an angle about the ray to an object into one about the optical axis."""

import math
from collections.abc import Sequence
from typing import NamedTuple


class Camera(NamedTuple):
    """Focal lengths and the principal point, in pixels."""

    fx: float
    fy: float
    cx: float
    cy: float

    def heading_deg(self, azimuth_deg: float, box: Sequence[float]) -> float:
        """The azimuth that the object would have if it moved, without turning, onto the optical axis."""
        ray_deg = math.degrees(math.atan2((box[0] + box[2]) / 2 - self.cx, self.fx))
        # The first remainder of a tiny negative angle is 360 itself.
        return (azimuth_deg + ray_deg) % 360 % 360
