"""Bring the contents of an older model file up to the present format."""

from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from jaxpose.runtime import weights

Tree = dict[str, Any]


def from_format_1(arrays: Tree, info: Tree) -> None:
    settings = info["settings"]
    info |= {"angles": ["azimuth"], "any_category": False, "unlabelled_arcs": [], "sources": []}
    info |= dict.fromkeys(("started_from", "data_kinds", "about"))
    # Format 1 gave the mirror axis times the symmetry.
    settings["axis_deg"] /= settings["symmetry"]
    sharpness, slope, intercept = (arrays["calibration"][name] for name in ("sharpness", "slope", "intercept"))
    if info["method"] == "vit":
        # Its head was fitted to features that had not been rounded to bytes.
        settings["int8"] = False
    if info["method"] == "vit" and settings["tuned_blocks"]:
        from jaxpose.methods.tuning import unit

        # A tuned head's outputs were on a scale of their own.
        scale = unit(settings["width_deg"])
        settings["cells"], sharpness = 4, sharpness / scale
        arrays["encoder"] = {"adapters": arrays["head"]["adapters"]}
        arrays["head"] = {name: array * scale for name, array in arrays["head"]["linear"].items()}
    elif info["method"] == "vit":
        settings["cells"], arrays["encoder"] = 8, {"layout": arrays["encoder"]}
    # Its calibration knew one cue, the density's mass, and had no memory.
    arrays["calibration"] = {
        "sharpness": np.array([[np.log(sharpness), 0, 0]], np.float32),
        "confidence": np.array([[intercept, 0, 0, slope]], np.float32),
        "cue_range": np.ones((2, 3), np.float32),
        "ceiling": np.ones((), np.float32),
    }
    if (backbone := info["backbone"]) and not PureWindowsPath(backbone["id"]).root:
        backbone["revision"] = weights.revision_for(backbone["id"], backbone["checksum"])


# By the format that each leaves behind.
STEPS = {1: from_format_1}
