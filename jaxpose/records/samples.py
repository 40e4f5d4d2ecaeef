"""What every reader produces: one sample an object, in jaxpose's conventions."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

# x1, y1, x2, y2 in pixels, 0-based, right and bottom edge excluded, after EXIF rotation.
Box = tuple[float, float, float, float]


@dataclass(frozen=True)
class VideoFrame:
    path: Path
    index: int
    # When the frame is shown, in seconds from the first, where that is known.
    time_s: float | None = field(default=None, compare=False)


ImageSource = bytes | Path | VideoFrame | Image.Image | np.ndarray


@dataclass(frozen=True, eq=False)
class Sample:
    """An object in a picture, or, without a box, the whole picture. `fit`, `evaluate` and `predict` take lists of them.

    Args:
        image: A `Path`, the bytes of a picture file, a Pillow image or an RGB array.
        azimuth_deg: The label, and so are `elevation_deg` and `roll_deg`. None is unknown.
        box: x1, y1, x2, y2 in pixels.
        instance: The name of the physical object.
        category: The kind of object.
        difficult: Whether `fit` and `evaluate` leave it out.
        spread_deg: Half the range of a coarse label, such as 45 for "front".
        track: The number by which your own tracker follows the object.
    """

    image: ImageSource
    azimuth_deg: float | None = None
    box: Box | None = None
    instance: str | None = None
    category: str | None = None
    difficult: bool = False
    # A coarse label, such as "front", means anywhere within this many degrees of `azimuth_deg`.
    spread_deg: float = 0.0
    # The confidence of the detector that drew the box.
    score: float | None = None
    # Where the sample came from, for messages: "train.csv, row 12".
    origin: str = ""
    # The picture's place in a list that was given with boxes. It keeps two mentions of one picture apart.
    entry: int | None = None
    # Where the label gives them. See docs/angles.md.
    elevation_deg: float | None = None
    roll_deg: float | None = None
    # The number by which the user's own tracker follows the object.
    track: int | None = None
