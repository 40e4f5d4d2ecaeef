"""Training crops: a render in a cluttered scene, mirrored, turned, hidden in part, and boxed as a person might."""

from collections.abc import Collection
from typing import NamedTuple

import cv2
import numpy as np

from experiments.any import looks, shapes
from experiments.any.looks import Random, log_uniform
from experiments.any.renders import INDOORS, Library, View
from jaxpose.data import crops
from jaxpose.geometry.framing import Framing

STRANGERS = 0.03
ANY_ROLL = 0.14
# Of a category's draws, the share that is built from blocks; and what that adds to the category's share.
BUILT = {"train": (0.7, 4.0), "electronics": (0.45, 2.5), "boat": (0.4, 3.0)}
NEIGHBOURS = {
    True: ("cabinet", "bookcase", "desk", "chair", "sofa", "person", "other", "electronics", "appliance", "bed"),
    False: ("person", "car", "truck", "other", "cabinet", "bookcase", "bench", "person"),
}
SEATS = ("bicycle", "motorbike", "chair", "sofa", "bench")
# A scene's area in pixels, a little above a crop's.
AREA = 160**2
# Boxes and windows are two corners: top left, then bottom right.
WHOLE = np.array([[0.0, 0.0], [1.0, 1.0]])
OUTWARD = np.array([[-1], [1]])


class Example(NamedTuple):
    crop: np.ndarray
    # Azimuth, elevation and roll. They are NaN for a picture of nothing.
    angles_deg: np.ndarray


def pose(view: View, *, mirror: bool, roll_deg: float, stretch: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """The 2 x 2 map that mirrors, widens and turns a view's pixels, and the angles that it then shows."""
    sign = -1 if mirror else 1
    cosine, sine = np.cos(np.deg2rad(roll_deg)), np.sin(np.deg2rad(roll_deg))
    linear = np.array([[cosine, sine], [-sine, cosine]]) * (sign * stretch, 1)
    # A widened picture shows a squatter object, whose level circles look flatter, as from lower down.
    lower_deg = np.rad2deg(np.arcsin(np.sin(np.deg2rad(min(view.elevation_deg, 40))) / stretch))
    elevation_deg = view.elevation_deg if view.elevation_deg > 40 else lower_deg
    return linear, np.array([sign * view.azimuth_deg % 360, elevation_deg, roll_deg])


def _roll_deg(random: Random) -> float:
    if random.random() < ANY_ROLL:
        return random.uniform(-180, 180) if random.random() < 0.75 else 90 * random.integers(1, 4) + random.normal() * 4
    return random.normal() * random.choice([2, 6, 16], p=[0.5, 0.35, 0.15])


class Scene:
    """A canvas. Layers are placed in the frame of the object's own pixels, and turn with it."""

    def __init__(self, linear: np.ndarray, bounds: np.ndarray) -> None:
        extent = bounds[1] - bounds[0]
        scale = min(np.sqrt(AREA / extent.prod()), 320 / extent.max())
        self.size = tuple(np.maximum(extent * scale, 8).astype(int).tolist())
        self._to_canvas = scale * np.column_stack([linear, -bounds[0]])
        self.pixels = np.zeros((*self.size[::-1], 4), np.uint8)

    def _warped(self, layer: np.ndarray, centre: np.ndarray, scale: np.ndarray | float, border: int) -> np.ndarray:
        warp = self._to_canvas.copy()
        warp[:, 2] += warp[:, :2] @ (centre - scale * np.array(layer.shape[1::-1]) / 2)
        warp[:, :2] *= scale
        return cv2.warpAffine(layer, warp, self.size, borderMode=border)

    def fill(self, texture: np.ndarray, centre: np.ndarray, scale: float) -> None:
        self.pixels = self._warped(texture, centre, scale, cv2.BORDER_REFLECT)

    def paste(self, layer: np.ndarray, centre: np.ndarray, scale: np.ndarray | float = 1.0) -> None:
        warped = self._warped(cv2.cvtColor(layer, cv2.COLOR_RGBA2mRGBA), centre, scale, cv2.BORDER_CONSTANT)
        through = cv2.cvtColor(255 - cv2.extractChannel(warped, 3), cv2.COLOR_GRAY2RGBA)
        self.pixels = cv2.add(cv2.multiply(self.pixels, through, scale=1 / 255), warped)


class Composer:
    """Makes examples, with no render of the `withheld` categories in them. A share show `heads`."""

    def __init__(self, library: Library, framing: Framing, withheld: Collection[str] = (), heads: float = 0.0) -> None:
        self.heads = heads
        self.library, self.framing, self.backgrounds = library, framing, library.backgrounds
        shares = {name: share + BUILT.get(name, (0, 0))[1] for name, share in library.shares.items()}
        self._names = [name for name in shares if name not in withheld]
        self._chances = np.array([shares[name] for name in self._names]) / sum(shares[name] for name in self._names)

    def example(self, random: Random) -> Example:
        if random.random() < STRANGERS:
            size = (int(random.integers(110, 220)), int(random.integers(110, 220)))
            pixels = looks.stranger(self.backgrounds, size, random)
            pixels = looks.photograph(pixels, random) if random.random() < 0.5 else pixels[..., :3].copy()
            inset = 0.1 * (random.random() < 0.3)
            return Example(self._cut(pixels, np.array([[inset] * 2, [1 - inset] * 2])), np.full(3, np.nan))
        if self.heads and random.random() < self.heads:
            # The top of a cartoon is a slice of its huge head, and is wide.
            tops = (_head(self.library.view("person", random), random) for _ in range(4))
            view = min(tops, key=lambda top: top.pixels.shape[1] / len(top.pixels))
        else:
            view = self._view(self._names[random.choice(len(self._names), p=self._chances)], random)
        stretch = float(np.exp(random.normal() * 0.09).clip(0.8, 1.25)) if abs(view.elevation_deg) < 40 else 1.0
        linear, angles_deg = pose(view, mirror=random.random() < 0.5, roll_deg=_roll_deg(random), stretch=stretch)
        return Example(self.crop(view, linear, random), angles_deg)

    def _view(self, category: str, random: Random) -> View:
        if category in BUILT and random.random() < BUILT[category][0]:
            return shapes.view(category, self.backgrounds, random)
        return self.library.view(category, random)

    def _cut(self, pixels: np.ndarray, box: np.ndarray) -> np.ndarray:
        """`box` is in shares of the picture."""
        height, width = pixels.shape[:2]
        corners = tuple((box * (width, height)).ravel().tolist())
        return crops.cut(crops.Picture(pixels, width, height), corners, lambda *_: self.framing)

    def crop(self, view: View, linear: np.ndarray, random: Random) -> np.ndarray:
        size = np.array(view.pixels.shape[1::-1], float)
        plain = random.random() < 0.1
        # A thing that is both turned far and hidden is too hard to teach anything.
        clear = plain or (linear[1, 1] < 0.7 and random.random() < 0.8)
        window = _window(view.category, random) if not clear and random.random() < 0.35 else WHOLE
        box = _box(view.pixels, window * size, linear)
        sides, hidden = box[1] - box[0], window != WHOLE
        box = box + random.normal(size=(2, 2)).clip(-2, 2) * sides * random.choice([0.015, 0.05])
        # A part that is out of the box is either behind something or beyond the picture's edge.
        covered = hidden.any() and random.random() < 0.45
        if random.random() < (0.55 if plain else 0.05):
            # A loose picture is mostly one crop, with nothing around it.
            box, room = _loose(box.mean(axis=0), sides, random), np.full((2, 2), random.random() < 0.2)
        else:
            room = _room(hidden & (not covered), linear, random)
        bounds = box + OUTWARD * (self.framing.context + 0.01) * room * (box[1] - box[0])
        scene = Scene(linear, bounds)
        self._stage(scene, view, size, random, plain=plain)
        scene.paste(self._painted(view.pixels, random), size / 2)
        if not clear:
            self._occlude(scene, view, size, window if covered else WHOLE, random)
        return self._cut(looks.photograph(scene.pixels, random), (box - bounds[0]) / (bounds[1] - bounds[0]))

    def _painted(self, pixels: np.ndarray, random: Random, share: float = 0.85) -> np.ndarray:
        return looks.repaint(pixels, self.backgrounds, random) if random.random() < share else pixels

    def _other(self, category: str, random: Random) -> np.ndarray:
        """Something that might stand near a thing of this category."""
        if random.random() > 0.3:
            category = str(random.choice(NEIGHBOURS[category in INDOORS]))
        return self._painted(self.library.view(category, random).pixels, random, 0.4)

    def _slab(self, random: Random) -> np.ndarray:
        """A square of wall, floor or table."""
        texture = looks.patch(self.backgrounds, (96, 96), random)
        weight = random.uniform(0.1, 1)
        return cv2.add(
            cv2.convertScaleAbs(texture, alpha=weight), tuple((1 - weight) * x for x in looks.colour(random))
        )

    def _stage(self, scene: Scene, view: View, size: np.ndarray, random: Random, *, plain: bool) -> None:
        """Everything behind the object."""
        reach = size.max()
        if plain:
            paint = looks.colour(random) if random.random() < 0.6 else (255 * (random.random() < 0.6),) * 4
            scene.pixels = cv2.add(scene.pixels, paint)
        else:
            scene.fill(
                looks.patch(self.backgrounds, (192, 192), random), size / 2, reach / 192 * random.uniform(1, 1.5)
            )
            for _ in range(random.integers(3)):
                scene.paste(
                    self._slab(random), size * random.uniform(-0.2, 1.2, 2), reach / 96 * random.uniform(0.05, 1, 2)
                )
            if random.random() < 0.6:
                ground = np.array([size[0] / 2, size[1] * random.uniform(0.35, 0.9) + reach / 2])
                scene.paste(self._slab(random), ground, np.array([2.5, 1]) * reach / 96)
            for _ in range(random.choice(4, p=[0.25, 0.3, 0.3, 0.15])):
                other = self._other(view.category, random)
                place = (0.5 + random.choice([-1, 1]) * random.uniform(0.3, 0.75), random.uniform(0, 0.6))
                scene.paste(other, size * place, np.sqrt(size.prod()) / max(other.shape) * random.uniform(0.5, 1.2))
        if view.category not in ("aircraft", "fish", "bird") and random.random() < 0.5:
            shadow = np.zeros_like(view.pixels)
            shadow[..., 3] = cv2.blur(view.pixels[..., 3], (9, 9)) * random.uniform(0.3, 0.95)
            scene.paste(shadow, size * (0.5 + random.normal() * 0.04, 0.84), np.array([1.03, 0.4]))

    def _occlude(self, scene: Scene, view: View, size: np.ndarray, window: np.ndarray, random: Random) -> None:
        """Everything before the object. What lies outside `window` is covered."""
        if view.category in SEATS and random.random() < (0.2 if view.category in INDOORS else 0.45):
            # A rider or a sitter faces roughly the same way.
            people = [self.library.view("person", random) for _ in range(6)]
            person = max(people, key=lambda other: np.cos(np.deg2rad(other.azimuth_deg - view.azimuth_deg))).pixels
            place = size * (random.normal(0.5, 0.06), random.uniform(-0.05, 0.25))
            scene.paste(self._painted(person, random), place, size[1] / len(person) * random.uniform(1, 1.5))
        if view.category == "boat" and random.random() < 0.6:
            water = np.array([size[0] / 2, size[1] * 1.5 - size.min() * random.uniform(0.03, 0.15)])
            scene.paste(self._slab(random), water, size * (2, 1) / 96)
        if random.random() < 0.2:
            other = self._other("chair" if view.category in INDOORS else "person", random)
            place = size * (random.uniform(-0.05, 1.05), random.uniform(0.5, 1.05))
            scene.paste(other, place, np.sqrt(size.prod()) / max(other.shape) * random.uniform(0.4, 1))
        if random.random() < 0.08:
            scene.paste(
                self._slab(random),
                size * random.random(2),
                size / 96 * random.permutation([0.1, 1.0]) * log_uniform(random, 0.4, 2),
            )
        if random.random() < 0.06:
            scene.paste(
                self._slab(random), size * random.uniform(0.2, 0.8, 2), size / 96 * random.uniform(0.25, 0.55, 2)
            )
        for end, axis in np.argwhere(window != WHOLE):
            centre = np.full(2, 0.5)
            centre[axis] = window[end, axis] + (end - 0.5) * 1.3
            scene.paste(self._slab(random), size * centre, 1.3 * size / 96)


def _head(person: View, random: Random) -> View:
    """The top of a person, enlarged, to be staged as an animal is, which is seldom cut off."""
    top = person.pixels[: max(round(len(person.pixels) * random.uniform(0.14, 0.24)), 8)]
    columns = np.flatnonzero(top[: len(top) * 2 // 3, :, 3].any(axis=0))
    head = top[:, columns[0] : columns[-1] + 1] if len(columns) else top
    return person._replace(pixels=cv2.resize(head, None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC), category="animal")


def _window(category: str, random: Random) -> np.ndarray:
    """The part of an object that shows, as two corners in shares of its size."""
    window = WHOLE.copy()
    below = 0.8 if category == "person" else 0.55 if category in INDOORS else 0.3
    for _ in range(1 + (random.random() < 0.35)):
        if (side := random.random()) < below:
            window[1, 1] = random.uniform(0.2 if category == "person" else 0.4, 0.9)
        elif side > 0.95:
            window[0, 1] = random.uniform(0.1, 0.35)
        else:
            lost = random.uniform(0.1, 0.6)
            window[:, 0] = (lost, 1) if random.random() < 0.5 else (0, 1 - lost)
    return window


def _loose(centre: np.ndarray, sides: np.ndarray, random: Random) -> np.ndarray:
    """A box that an object does not fill, and whose shape says little of the object's."""
    loose = np.maximum(sides, sides.max() * random.uniform(0.6, 1, 2)) * random.uniform(1.05, 1.7)
    return centre + (loose - sides) * random.uniform(-0.25, 0.25, 2) + OUTWARD * loose / 2


def _room(cut_off: np.ndarray, linear: np.ndarray, random: Random) -> np.ndarray:
    """On each side of a box, the share of the margin that lies inside the picture."""
    if random.random() < 0.12:
        return np.zeros((2, 2))
    if linear[0, 0] <= 0:
        cut_off = np.column_stack([cut_off[::-1, 0], cut_off[:, 1]])
    return np.where(cut_off, 0, np.where(random.random((2, 2)) < 0.06, random.random((2, 2)), 1))


def _box(pixels: np.ndarray, window: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """The two corners around what shows of an object, once it is turned."""
    (left, top), (right, bottom) = window.astype(int)
    solid = (pixels[top:bottom, left:right, 3] > 64).astype(np.uint8)
    outlines, _ = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=(left, top))
    points = np.concatenate(outlines).reshape(-1, 2) if outlines else window
    turned = points @ linear.T
    low, high = turned.min(axis=0), turned.max(axis=0)
    return np.array([low, np.maximum(high + 1, low + 12)])
