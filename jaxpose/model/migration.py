"""Bring the contents of an older model file up to the present format."""

from typing import Any

Tree = dict[str, Any]


def from_format_1(arrays: Tree, info: Tree) -> None:
    settings = info["settings"]
    # Format 1 gave the mirror axis times the symmetry.
    settings["axis_deg"] /= settings["symmetry"]
    if info["method"] == "vit" and settings["tuned_blocks"]:
        arrays["encoder"], arrays["head"] = {"adapters": arrays["head"]["adapters"]}, arrays["head"]["linear"]
    elif info["method"] == "vit":
        arrays["encoder"] = {"layout": arrays["encoder"]}


# By the format that each leaves behind.
STEPS = {1: from_format_1}
