"""Which parts of the circle the labels cover."""

import numpy as np

from jaxpose.geometry import circle
from jaxpose.records.labels import Labels

# A label vouches for the azimuths this near.
COVERED_DEG = 22.5
EDGE_DEG = 35.0
# A confident wrong answer costs more than a doubted right one.
CAUTION = 20.0


def _beyond(labels: Labels, symmetry: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The labelled azimuths, the gap after each, and how much of that gap no label vouches for."""
    ordered, gaps = (x / symmetry for x in circle.gaps(labels.azimuth_deg * symmetry))
    return ordered, gaps, (gaps - 2 * max(COVERED_DEG, float(np.median(labels.spread_deg)))).round(3).clip(0)


def unlabelled_arcs(labels: Labels, symmetry: int = 1) -> list[list[float]]:
    """The first and last azimuth of each rising arc between labels that leaves some azimuth far from any."""
    ordered, gaps, beyond = _beyond(labels, symmetry)
    return (np.stack([ordered, ordered + gaps], axis=1)[beyond > 0] % (360 / symmetry)).round(2).tolist()


def unlabelled(labels: Labels, symmetry: int = 1) -> np.ndarray:
    """For each degree: 0 near a label, and rising to 1 in the arcs that have none."""
    ordered, gaps, beyond = _beyond(labels, symmetry)
    past = (circle.GRID_DEG[:, None] - ordered[None, beyond > 0]) % (360 / symmetry)
    inside = np.minimum(past, gaps[None, beyond > 0] - past).max(axis=1, initial=0)
    return ((inside - np.median(labels.spread_deg)) / 10 - 1).clip(0, 1).astype(np.float32)


def prior_log_odds(labels: Labels, objects: int, symmetry: int = 1) -> float:
    """That a new crop lies in an unlabelled arc. Labels that thin out toward one, as faces' do, make it rare."""
    # A few objects drawn at random leave such gaps too, and then nothing suggests that a side was left out.
    chance = objects * (1 - _beyond(labels, symmetry)[1].max() * symmetry / 360) ** (objects - 1)
    caution = CAUTION ** (1 - min(10 * chance, 1))
    away = unlabelled(labels, symmetry)
    edge = (
        circle.distance(circle.GRID_DEG[:, None], circle.GRID_DEG[None, away > 0]).min(axis=1, initial=360) <= EDGE_DEG
    )
    crowding = edge[np.round(labels.azimuth_deg).astype(int) % 360].mean() / max(edge[away == 0].mean(), 1e-6)
    return float(np.log(caution * min(crowding / 0.8, 1) ** 4 * away.mean() / (1 - away.mean()) + 1e-6))


def missing_share(labels: Labels, symmetry: int = 1) -> float:
    return float(_beyond(labels, symmetry)[2].sum() * symmetry / 360)


def labelled_arc(labels: Labels) -> list[float]:
    """The first and last angle of the shortest rising arc that holds every label, unless they go all round."""
    ordered, gaps = circle.gaps(labels.azimuth_deg)
    widest = int(np.argmax(gaps))
    if gaps[widest] <= 2 * COVERED_DEG:
        return [0.0, 360.0]
    return [round(float(ordered[(widest + 1) % len(ordered)]), 2), round(float(ordered[widest]), 2)]
