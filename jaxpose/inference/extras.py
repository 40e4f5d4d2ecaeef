"""What a finished row gains on request: its heading in a known camera, and the name of its view."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from jaxpose.data.cameras import read_camera
from jaxpose.data.labels import VIEW_NAMES
from jaxpose.geometry import circle
from jaxpose.records.errors import InputError
from jaxpose.records.predictions import Row


def extras(camera: Any = None, views: int | None = None, symmetry: int = 1) -> Callable[[Row], Row]:
    """The last step for each row. `camera` is `(fx, fy, cx, cy)`, a matrix, a calibration file or a folder of them."""
    if views not in (None, 4, 8):
        raise InputError(f"There are names for 4 or 8 views, not {views}.")
    camera_of = None if camera is None else read_camera(camera)

    def finish(row: Row) -> Row:
        if row.status != "ok":
            return row
        if camera_of:
            try:
                middle = float(row.box[0] + row.box[2]) / 2
                row = replace(row, heading=camera_of(row.sample.image).heading_deg(float(row.azimuth), middle))
            except InputError as error:
                return Row(row.sample, row.image_index, "error", str(error))
        if views:
            view, probability = named_view(row, views, symmetry)
            row = replace(row, view=view, view_probability=probability)
        return row

    return finish


def named_view(row: Row, views: int, symmetry: int = 1) -> tuple[str, float]:
    """Which of 4 or 8 views holds the answer, and the density's mass in that view."""
    index = int(circle.bin_index(np.float64(row.azimuth), views))
    distance = circle.distance(circle.GRID_DEG, index * 360 / views, symmetry=symmetry)
    mass = np.sum(row.density * np.clip(180 / views + 0.5 - distance, 0, 1))
    return VIEW_NAMES[index * len(VIEW_NAMES) // views], float(mass)
