"""What the page shows of a session, as plain data."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxpose.data.results import file_of
from jaxpose.evaluation import metrics
from jaxpose.geometry import circle
from jaxpose.labelling.refitting import Suggestion
from jaxpose.labelling.session import Item, Session
from jaxpose.labelling.table import ACCEPTED, CORRECTED, SKIPPED
from jaxpose.records.samples import VideoFrame

SECTORS = 12
PROBLEMS_SHOWN = 20


def describe(session: Session) -> dict[str, Any]:
    with session.lock:
        listed = [item for item in session.items if item.listed]
        labelled = [item for item in session.items if item.is_labelled]
        problems = [item.problem for item in listed if item.problem and not (item.is_labelled or item.status)]
        sectors = circle.bin_index(np.array([item.sample.azimuth_deg for item in labelled], float), SECTORS)
        return {
            "version": session.version,
            "table": str(session.table.path),
            "category": session.category,
            "shown": [_object(item) for item in session.shown[:2]],
            "labelled": sum(item.is_labelled for item in listed),
            "skipped": sum(item.status == SKIPPED for item in listed),
            "left": sum(item.waits for item in listed),
            "unreadable": len(problems),
            "problems": problems[:PROBLEMS_SHOWN],
            "coverage": np.bincount(sectors, minlength=SECTORS).tolist(),
            "errors": {status or "given": _errors(session, labelled, status) for status in (CORRECTED, ACCEPTED, "")},
            "offset": session.offset_deg,
            "hasTilt": any(item.sample.elevation_deg is not None for item in labelled),
            "canUndo": bool(session.history),
            "failure": session.failure,
        }


def _errors(session: Session, labelled: Sequence[Item], status: str) -> dict[str, Any]:
    own = [item for item in labelled if item.status == status]
    errors_deg = [session.errors_deg[item] for item in own if item in session.errors_deg]
    return {"count": len(own), "median": metrics.median_error(errors_deg) if errors_deg else None}


def _object(item: Item) -> dict[str, Any]:
    sample, undone = item.sample, item.undone
    frame = f", frame {sample.image.index}" if isinstance(sample.image, VideoFrame) else ""
    return {
        "id": item.id,
        "name": file_of(sample).name + frame,
        "path": str(file_of(sample)),
        "size": item.size,
        "box": sample.box,
        "others": [other.sample.box for other in item.siblings if other is not item and other.sample.box],
        "unfound": item.unfound,
        "suggestion": item.suggestion and _suggestion(item.suggestion),
        "undone": undone
        and {"azimuth": undone.azimuth_deg, "elevation": undone.elevation_deg, "roll": undone.roll_deg},
    }


def _suggestion(suggestion: Suggestion) -> dict[str, Any]:
    azimuth, elevation, roll = (None if math.isnan(angle) else round(angle) for angle in suggestion.angles_deg.tolist())
    density = np.asarray(suggestion.density, float)[::3]
    return {
        "azimuth": (azimuth or 0) % 360,
        "elevation": elevation,
        "roll": roll,
        "rival": round(float(suggestion.rival_deg)) % 360,
        "density": (density / density.max()).round(3).tolist(),
    }
