"""Each kind of evidence about the angles of some views, and the angles that suit them all.

Each piece says that `rows @ angles` is about `values`, with Gaussian errors. How large those errors are differs
from capture to capture, so each comes at several sizes, and the fit weighs every combination by its likelihood.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.ndimage import gaussian_filter1d
from scipy.special import logsumexp, softmax

from jaxpose.geometry import circle
from jaxpose.training.pacing import circling, path

# The variance of what is left open, such as an offset.
_FREE = 300.0**2
# How far from its guessed angle a view's match is sought.
_REACH_DEG = 25.0


class Evidence(NamedTuple):
    """For each size of error, the log likelihood `constant + pull @ angles - angles @ precision @ angles / 2`."""

    precision: Float[np.ndarray, "sizes views views"]
    pull: Float[np.ndarray, "sizes views"]
    constant: Float[np.ndarray, " sizes"]


def _evidence(rows: np.ndarray, values: np.ndarray, covariances: list[np.ndarray]) -> Evidence:
    inverse = np.linalg.inv(np.stack(covariances))
    constant = (np.linalg.slogdet(inverse)[1] - inverse @ values @ values) / 2
    return Evidence(rows.T @ inverse @ rows, inverse @ values @ rows, constant)


def joined(first: Evidence, *others: Evidence) -> Evidence:
    for other in others:
        pairs = zip(first, other, strict=True)
        first = Evidence(*((a[:, None] + b[None]).reshape(len(a) * len(b), *a.shape[1:]) for a, b in pairs))
    return first


def solve(evidence: Evidence) -> tuple[np.ndarray, float]:
    """The expected angles, and the log likelihood of all the evidence."""
    angles = np.linalg.solve(evidence.precision, evidence.pull[..., None])[..., 0]
    logs = evidence.constant + (np.sum(angles * evidence.pull, axis=1) - np.linalg.slogdet(evidence.precision)[1]) / 2
    return softmax(logs) @ angles, float(logsumexp(logs) - np.log(len(logs)))


def _alike(angles_deg: np.ndarray, width_deg: float, symmetry: int = 1) -> np.ndarray:
    """How much the errors at each two angles have in common."""
    return np.exp(
        (np.cos(np.deg2rad(symmetry * np.subtract.outer(angles_deg, angles_deg))) - 1)
        / np.deg2rad(symmetry * width_deg) ** 2
    )


def _drift(variances: np.ndarray) -> np.ndarray:
    """The covariance of a sum of independent steps."""
    total = np.cumsum(np.append(0, variances))
    return np.minimum.outer(total, total)


def _between(places: np.ndarray, place: float) -> np.ndarray:
    """The weights that interpolate at a place."""
    return np.maximum(1 - np.abs(np.arange(len(places)) - np.interp(place, places, np.arange(len(places)))), 0)


def of_path(along_deg: np.ndarray, sizes: tuple[float, ...], unseen_deg: np.ndarray | float = 0.0) -> Evidence:
    """The angle grows with the path's length, though some views change faster than others, above all twice a turn.

    In each step `unseen_deg` of that is only assumed.
    """
    steps, same = np.diff(along_deg), np.eye(len(along_deg))
    leaps = (0.5 * np.maximum(steps - 1.5 * np.median(steps), 0)) ** 2
    fixed = _FREE + 0.2**2 * np.outer(along_deg, along_deg) + _drift(leaps + unseen_deg * np.sum(unseen_deg) / 4)
    varying = 8.0**2 * _alike(along_deg, 25, 2) + 5.0**2 * _alike(along_deg, 45) + _drift(0.5 * steps) + 0.5 * same
    return _evidence(same, along_deg, [fixed + size**2 * varying for size in sizes])


def of_loop(distances: np.ndarray, guess_deg: np.ndarray) -> Evidence:
    """A view that comes again is one turn on, and the last view is as far from the first as it looks."""
    same = np.eye(len(guess_deg))
    found: list[tuple[np.ndarray, float, float]] = []
    for view, angle in enumerate(guess_deg):
        for turn in (360, -360):
            again = path.nearest(distances[view], guess_deg, angle + turn, _REACH_DEG)
            if again is not None and (miss := (weights := _between(guess_deg, again)) @ distances[view]) < path.RELATED:
                found.append((weights - same[view], turn, 1.5 + 5 * miss))
    if not found and abs(np.ptp(guess_deg) + (gap := path.gap(distances, guess_deg)) - 360) < 2 * _REACH_DEG:
        # Views a little either side of the first cannot be told apart.
        found.append((same[-1] - same[0], 360 - gap, 1.0 + 0.3 * gap))
    rows, values, errors = map(np.array, zip(*found or [(0 * same[0], 0.0, 1.0)], strict=True))
    return _evidence(rows, values, [np.diag(errors**2)])


def of_mirror(across: np.ndarray, guess_deg: np.ndarray, sizes: tuple[float, ...]) -> Evidence:
    """If the object is symmetric, the angles of any view and of its mirror image have one sum."""
    costs = [
        np.interp(circle.GRID_DEG - angle, guess_deg, row, period=360)
        for angle, row in zip(guess_deg, across, strict=True)
    ]
    total, same, found = float(np.mean(costs, axis=0).argmin()), np.eye(len(guess_deg)), []
    step = np.diff(guess_deg).mean()
    for view, angle in enumerate(guess_deg):
        expected = circle.wrap(total - angle - guess_deg[0]) + guess_deg[0]
        if (image := path.nearest(across[view], guess_deg, expected, _REACH_DEG)) is not None:
            # Where many views look alike, as a mug's back does, or they lie far apart, a match is vague.
            near = across[view, np.abs(guess_deg - expected) < 2 * _REACH_DEG]
            vague = max(step * (np.ptp(np.flatnonzero(near < near.min() + 0.03)) + 0.5) - 20, step / 2 - 5, 0)
            found.append((same[view] + _between(guess_deg, image), angle + expected, angle, vague))
    rows, values, angles, vague_deg = map(np.array, zip(*found or [(0 * same[0], 0.0, 0.0, 0.0)], strict=True))
    # Each pair is found from both its ends.
    varying = 2 * np.eye(len(rows)) + 3 * _alike(angles, 25)
    return _evidence(rows, values, [_FREE + np.diag(vague_deg**2) + size**2 * varying for size in sizes])


def of_circles(circles: circling.Circles, guess_deg: np.ndarray) -> Evidence:
    """Followed points share some errors, as when they slide over a curved surface or the camera moves."""
    same = np.eye(len(guess_deg))
    shared = 0.02**2 * np.outer(guess_deg, guess_deg) + _alike(guess_deg, 40) + _drift(np.full(len(same) - 1, 0.1))
    varying = circles.rows @ (shared + 0.2 * same) @ circles.rows.T
    return _evidence(circles.rows, circles.values, [same + size**2 * varying for size in (1.5, 5.0)])


def _aligned(densities: np.ndarray, guess_deg: np.ndarray) -> np.ndarray:
    """Each view's density by its offset from the guess. A model may take the back for the front."""
    folded = (densities + np.roll(densities, 180, axis=1)) / 2
    return np.take_along_axis(folded, (np.arange(360) + guess_deg.round().astype(int)[:, None]) % 360, axis=1)


def agreement(densities: np.ndarray, guess_deg: np.ndarray) -> tuple[float, int]:
    """The mean log ratio by which the densities favour these angles over chance, at the offset that suits best."""
    # An answer that every view gets is no sign of turning.
    usual = densities.mean(axis=0) + np.roll(densities.mean(axis=0), 180)
    telling = densities / (usual + 1e-3)[None]
    telling /= telling.sum(axis=1, keepdims=True)
    blurred = gaussian_filter1d(_aligned(telling, guess_deg)[:, :180], 12, axis=1, mode="wrap")
    gains = np.log(0.2 + 0.8 * 360 * blurred).mean(axis=0)
    return float(gains.max()), int(gains.argmax())


def of_densities(densities: np.ndarray, guess_deg: np.ndarray) -> Evidence:
    """A model's opinion of each view, near the guess, from whatever zero the model has."""
    shifts = circle.difference(circle.GRID_DEG.astype(float), float(agreement(densities, guess_deg)[1]))
    near = (_aligned(densities, guess_deg) + 1e-4) * np.exp(-((shifts / _REACH_DEG) ** 2) / 2)
    near /= near.sum(axis=1, keepdims=True)
    mean = near @ shifts
    variance = near @ shifts**2 - mean**2 + 1
    # Take out what the window itself says, so that a flat density says nothing.
    share = np.clip(1 - variance / _REACH_DEG**2, 0.02, 1)
    values = guess_deg.round() + mean / np.maximum(share, 0.5)
    fixed = _FREE + np.diag(0.01 * variance / share**3 + (0.2 * mean) ** 2)
    varying = 0.5 * _alike(guess_deg, 15) + 0.5 * _alike(guess_deg, 15, 2) + 0.2 * np.eye(len(values))
    return _evidence(np.eye(len(values)), values, [fixed + size**2 * varying for size in (2.5, 6.0, 18.0)])


def of_clock(shares: np.ndarray, *, whole: bool = False, wobbles_deg: tuple[float, ...] = (0.0,)) -> Evidence:
    """The angle grows with time: by exactly one turn if `whole`, and at a speed that wobbles by one of these."""
    same, apart = np.eye(len(shares)), np.abs(np.subtract.outer(shares, shares))
    # Even a motor jitters, and a video may repeat or drop a frame.
    fixed = _FREE + 1.6**2 * same + (0 if whole else 90.0**2 * np.outer(shares, shares))
    varying = (1 + apart / 0.15) * np.exp(-apart / 0.15) + 0.3 * np.minimum.outer(shares, shares)
    return _evidence(same, 360 * shares, [fixed + size**2 * varying for size in wobbles_deg])
