"""Changes of colour and quality that make a render more like a photograph. Pictures are RGBA, uint8."""

import cv2
import numpy as np

Random = np.random.Generator


def log_uniform(random: Random, low: float, high: float) -> float:
    return float(low * (high / low) ** random.random())


def colour(random: Random) -> tuple[float, ...]:
    """An opaque colour, more often dull than vivid."""
    rgb = random.uniform(10, 245) + random.normal(size=3) * random.choice([5, 15, 60], p=[0.4, 0.35, 0.25])
    return (*rgb.clip(0, 255).tolist(), 255.0)


def patch(backgrounds: list[np.ndarray], size: tuple[int, int], random: Random) -> np.ndarray:
    """A piece of a background, of this width and height."""
    picture = backgrounds[random.integers(len(backgrounds))]
    height, width = (int(side * random.uniform(0.25, 1)) for side in picture.shape[:2])
    top, left = random.integers(picture.shape[0] - height + 1), random.integers(picture.shape[1] - width + 1)
    return cv2.resize(picture[top : top + height, left : left + width], size)


def variants(backgrounds: list[np.ndarray], count: int = 10) -> list[np.ndarray]:
    """Each background in several colourings, mostly dull as streets and rooms are, and both ways round."""
    random = np.random.default_rng(0)
    flipped = [cv2.flip(picture, 1) if i % 2 else picture for picture in backgrounds for i in range(count)]
    return [_mixed(picture, random, 0.5, 1.1 * random.random() ** 1.7) for picture in flipped]


def _mixed(pixels: np.ndarray, random: Random, shuffle_share: float, saturation: float) -> np.ndarray:
    """Other hues, saturation and tint."""
    hues = np.eye(3)[random.permutation(3)] if random.random() < shuffle_share else np.eye(3)
    matrix = np.eye(4)
    matrix[:3, :3] = (saturation * hues + (1 - saturation) / 3) * np.exp(random.normal(size=(3, 1)) * 0.04)
    return cv2.transform(pixels, matrix)


def _curved(pixels: np.ndarray, curves: np.ndarray) -> np.ndarray:
    """Map levels through curves from 0 to 1, of shape (256, 1) or (256, 3)."""
    table = np.empty((256, 1, 4), np.uint8)
    table[:, 0, :3], table[:, 0, 3] = (curves * 255).clip(0, 255), np.arange(256)
    return cv2.LUT(pixels, table)


_LEVELS = np.linspace(0, 1, 256)[:, None]


def repaint(pixels: np.ndarray, backgrounds: list[np.ndarray], random: Random) -> np.ndarray:
    """The same object in other paint and light, with dirt and reflections."""
    size = pixels.shape[1::-1]
    painted = _mixed(pixels, random, 0.5, random.uniform(0.2, 1.2))
    # Many renders are nearly black or white. This brings out their shading.
    mean = np.clip(np.mean(cv2.mean(painted, pixels[..., 3])[:3]) / 255, 0.03, 0.95)
    gamma = (np.log(random.uniform(0.18, 0.68)) / np.log(mean)) ** random.uniform(0.2, 1)
    curves = _LEVELS**gamma
    if random.random() < 0.3:
        # Parts of different shades get different colours.
        curves = curves + 0.12 * np.sin(
            curves * random.uniform(3, 11) + random.uniform(0, 7) + random.normal(size=3) / 2
        )
    if random.random() < 0.25:
        curves = curves * (0.4 + np.array(colour(random)[:3]) / 220)
    painted = _curved(painted, curves)
    if random.random() < 0.65:
        texture = patch(backgrounds, size, random)
        level = cv2.mean(texture)[:3]
        strength = random.uniform(0.1, 0.55)
        painted = cv2.addWeighted(painted, 1, texture, strength, -strength * float(np.mean(level)))
    if random.random() < 0.6:
        light = random.uniform(70, 190, (random.integers(2, 6), random.integers(2, 6))).astype(np.uint8)
        painted = cv2.multiply(painted, cv2.cvtColor(cv2.resize(light, size), cv2.COLOR_GRAY2RGBA), scale=1 / 128)
    painted[..., 3] = pixels[..., 3]
    return painted


def photograph(pixels: np.ndarray, random: Random) -> np.ndarray:
    """RGB as a camera might give it: dark, hazy, blurred, small, noisy or compressed."""
    curves = (
        _LEVELS ** log_uniform(random, 0.7, 1.35) * np.exp(random.normal(size=3) * 0.035) * random.uniform(0.85, 1.3)
    )
    if (light := random.random()) < 0.1:
        curves = curves * random.uniform(0.12, 0.7)
    elif light < 0.22:
        curves = curves + random.uniform(0.1, 0.5) * (random.uniform(0.4, 1) - curves)
    pixels = cv2.cvtColor(_curved(pixels, curves), cv2.COLOR_RGBA2RGB)
    if random.random() < 0.05:
        pixels = cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    if (focus := random.random()) < 0.12:
        pixels = cv2.GaussianBlur(pixels, (0, 0), random.uniform(0.5, 2), sigmaY=random.uniform(0.5, 2))
    elif focus < 0.5:
        pixels = cv2.addWeighted(pixels, 1.8, cv2.blur(pixels, (3, 3)), -0.8, 0)
    if random.random() < 0.36:
        scale = log_uniform(random, 28, 130) / np.sqrt(pixels.shape[0] * pixels.shape[1])
        size = np.maximum(np.array(pixels.shape[1::-1]) * min(scale, 1), 8).astype(int)
        pixels = cv2.resize(pixels, size.tolist(), interpolation=cv2.INTER_AREA)
    if random.random() < 0.4:
        noise = random.integers(256, size=pixels.shape, dtype=np.uint8)
        strength = log_uniform(random, 0.02, 0.15 if random.random() < 0.85 else 0.5)
        pixels = cv2.addWeighted(pixels, 1, noise, strength, -128 * strength)
    if random.random() < 0.7:
        _, packed = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(35, 95))])
        pixels = np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR))
    return pixels


def stranger(backgrounds: list[np.ndarray], size: tuple[int, int], random: Random) -> np.ndarray:
    """A picture of nothing that has a front: a background, one colour, noise, or a ball on any of them."""
    shape = (size[1], size[0], 4)
    kind = random.choice(["background", "colour", "black or white", "noise"], p=[0.4, 0.25, 0.17, 0.18])
    if kind == "background":
        pixels = patch(backgrounds, size, random)
    elif kind == "noise":
        pixels = random.integers(256, size=shape, dtype=np.uint8)
    else:
        pixels = np.full(shape, colour(random) if kind == "colour" else 255 * random.integers(2), np.uint8)
    if random.random() < 0.3:
        y, x = (np.indices(shape[:2]) - np.array(shape[:2])[:, None, None] / 2) / (
            min(size) * random.uniform(0.25, 0.5)
        )
        depth = np.sqrt((1 - x**2 - y**2).clip(0))
        lit = (depth + random.normal() * 0.5 * x + random.normal() * 0.5 * y).clip(0, 1)
        shade = 1 - random.random() * (1 - lit)
        pixels[depth > 0] = shade[depth > 0, None] * np.array(colour(random))
    return pixels
