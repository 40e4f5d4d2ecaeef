"""A pinhole camera, which turns an angle about the ray to an object into one about the optical axis."""

import math
from typing import NamedTuple

from jaxpose.geometry import circle


class Camera(NamedTuple):
    """Focal lengths and the principal point, in pixels."""

    fx: float
    fy: float
    cx: float
    cy: float

    def heading_deg(self, azimuth_deg: float, column: float) -> float:
        """The azimuth that an object at this column would have if it moved, without turning, onto the optical axis."""
        ray_deg = math.degrees(math.atan2(column - self.cx, self.fx))
        return float(circle.wrap(azimuth_deg + ray_deg))
