"""Which model `fit` starts from."""

from pathlib import Path
from typing import Any

from scipy import special

from jaxpose.methods.linear import Bumps
from jaxpose.methods.parts import Method, Settings
from jaxpose.methods.patches import Patches
from jaxpose.model.fitted import Model, describe, load
from jaxpose.records.card import Card
from jaxpose.records.errors import InputError
from jaxpose.runtime import weights

DEFAULT = "any"
# A start leaves less to learn, so fewer copies and cells serve, and its tuned network bears harder copies.
DEFAULTS = {"cells": 6, "max_views": 3000, "cut_off": 0.15, "harsh": 0.1}


def builds_on(method: Method) -> bool:
    return isinstance(method.encoder, Patches) and isinstance(method.head, Bumps)


def _is_network_of(name: str, backbone: str) -> bool:
    wanted = describe(name)["backbone"]
    if Path(backbone).expanduser().exists():
        return bool(weights.checksum(weights.read(backbone)) == wanted["checksum"])
    return bool(backbone == wanted["id"])


def choose(wanted: Model | str | Path | None, method: Method, given: Settings) -> tuple[Model, str] | None:
    """The model and its name. Left to "auto", it is `any` wherever the method and the network allow."""
    if wanted is None or wanted == "none":
        return None
    if wanted == "auto":
        if not builds_on(method) or not _is_network_of(DEFAULT, method.settings["backbone"]):
            return None
        wanted = DEFAULT
    if isinstance(wanted, Model):
        start, name = wanted, wanted.category or "a model"
    else:
        start, name = load(wanted, backbone=given.get("backbone"), dtype=given.get("dtype")), Path(wanted).stem
    if not (builds_on(method) and builds_on(start.method)):
        raise InputError("Only the method vit, with no bins, can start from a model or serve as one. Say `from_=none`.")
    return start, name


def is_lost(card: Card) -> bool:
    """Whether the start clearly had under half of the labels right. Its tuning may then have cost what they need."""
    start = card.started_from
    return start is not None and bool(special.bdtr(round(start.within_30 * card.samples), card.samples, 0.5) < 0.02)


def clearly_better(card: Card, other: Card) -> bool:
    assert card.held_out and other.held_out and other.held_out.mean_error_interval
    return card.held_out.mean_error < other.held_out.mean_error_interval[0]


def inherited_settings(start: Model, method: Method, given: Settings) -> dict[str, Any]:
    """The start's encoder, as far as its weights depend on it."""
    own = start.method.settings
    fixed = {key: own[key] for key in ("backbone", "dtype", "cells") if key != "cells" or own[key]}
    for key in fixed.keys() & given.keys() - {"backbone"}:
        if str(given[key]).lower() != str(fixed[key]).lower():
            raise InputError(f"The model to start from has {key}={fixed[key]}. Leave that out, or say `from_=none`.")
    framing = {key: own[key] for key in ("patches", "aspect", "keep_shape", "context")}
    framing["merge"] = method.settings["merge"] or own["merge"]
    return {**({} if method.training.chosen_by else DEFAULTS), **framing, **given, **fixed}
