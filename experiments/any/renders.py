"""The renders and backgrounds, and how often each view is drawn."""

import csv
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from experiments.any import looks
from experiments.any.sources import BACKGROUNDS
from jaxpose.records.errors import InputError

# Each category's share of the draws. It grows with how often the thing is photographed, and with its variety here.
SHARES = {
    **{"car": 11, "chair": 11, "animal": 10, "bicycle": 6, "boat": 6, "aircraft": 6, "person": 5, "bus": 7},
    **{"truck": 4, "motorbike": 4, "sofa": 4, "electronics": 3.5, "cabinet": 2, "appliance": 2, "other": 2},
    **{"train": 2, "bird": 1.5, "bed": 1.2, "desk": 1, "fish": 1, "bathroom": 1, "toy": 1, "bench": 1},
}
SMALL_SHARE = 0.4
BLANK_BACKED = ("cabinet", "appliance", "electronics", "bookcase", "desk", "piano", "bathroom")
INDOORS = (*BLANK_BACKED, "chair", "sofa", "bed", "bench", "toy", "shoe", "other")
# The front is drawn exp(2 x this) times as often as the back.
FRONT_BIAS = dict.fromkeys(BLANK_BACKED, 1.3) | {"train": 1.1, "sofa": 0.7, "bed": 0.6, "bus": 0.5, "person": 0.4}


class View(NamedTuple):
    # RGBA, cut tightly around the object.
    pixels: np.ndarray
    azimuth_deg: float
    elevation_deg: float
    category: str


def _table(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _popularity(category: str, azimuth_deg: float, elevation_deg: float) -> float:
    """People photograph fronts, from eye level. That is above most furniture, and level with most other things."""
    usual_deg = 15 if category in INDOORS else 3
    height = 0.25 + np.exp(-0.5 * ((elevation_deg - usual_deg) / 9) ** 2)
    # Steep views are few among the renders, and so need more weight to be learned at all.
    if elevation_deg > 45 or (category == "aircraft" and elevation_deg < -10):
        height = 1.0 if category == "animal" else 0.6
    return float(height * np.exp(FRONT_BIAS.get(category, 0.2) * np.cos(np.deg2rad(azimuth_deg))))


class Library:
    """Draws views and backgrounds from the folders `renders` and `backgrounds`."""

    def __init__(self, data: Path) -> None:
        self._folder = data / "renders"
        self._rows = _table(self._folder / "renders.csv")
        self._pixels: dict[str, np.ndarray] = {}
        collection = {row["instance"]: row["collection"] for row in _table(self._folder / "objects.csv")}
        weights = np.array(
            [
                _popularity(row["category"], float(row["azimuth"]), float(row["elevation"]))
                # Kenney's objects are the least like real ones.
                * (0.4 if collection[row["instance"]] == "Kenney" else 1.0)
                for row in self._rows
            ]
        )
        categories = np.array([row["category"] for row in self._rows])
        members = {str(name): np.flatnonzero(categories == name) for name in np.unique(categories)}
        self._draws = {name: (rows, np.cumsum(weights[rows]) / weights[rows].sum()) for name, rows in members.items()}
        self.shares = {name: SHARES.get(name, SMALL_SHARE) for name in members}
        self.backgrounds = looks.variants([_read(data / "backgrounds" / f"{name}.jpg") for name in BACKGROUNDS])

    def view(self, category: str, random: np.random.Generator) -> View:
        rows, cumulative = self._draws[category]
        row = self._rows[rows[np.searchsorted(cumulative[:-1], random.random())]]
        if row["image"] not in self._pixels:
            self._pixels[row["image"]] = _read(self._folder / row["image"])
        return View(self._pixels[row["image"]], float(row["azimuth"]), float(row["elevation"]), category)


def _read(path: Path) -> np.ndarray:
    pixels = cv2.imdecode(np.frombuffer(path.read_bytes(), np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise InputError(f"{path} is not a picture. Copy it again.")
    return cv2.cvtColor(pixels, cv2.COLOR_BGRA2RGBA if pixels.shape[2:] == (4,) else cv2.COLOR_BGR2RGBA)
