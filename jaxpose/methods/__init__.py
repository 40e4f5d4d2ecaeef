"""The table of methods, and their settings from text. A part's module is imported only when it is used."""

import dataclasses
import pkgutil
from collections.abc import Mapping
from typing import Any, NamedTuple

import pydantic

from jaxpose.methods.parts import Method, Settings
from jaxpose.records.errors import InputError


class Recipe(NamedTuple):
    """Parts, as "module:class". Of several, the first whose `chosen_by` setting is given is used, else the last."""

    encoder: str
    heads: tuple[str, ...]
    presets: Mapping[str, Settings]
    trainings: tuple[str, ...] = ("jaxpose.methods.parts:Training",)
    defaults: Settings | None = None


_LINEAR = ("jaxpose.methods.linear:Bins", "jaxpose.methods.linear:Bumps")
# How Ghodrati et al. train, whatever the features. They state no C, so the strength is ours.
_GHODRATI = {"copies": 0, "mirror": "off", "suppression_deg": 10.0, "strength": 0.3}
_DENSE = _GHODRATI | {"size": 192, "scales": 5, "patch": 32, "step": 5, "root": False}
_ACCURATE = {"backbone": "facebook/dinov2-base", "tuned_blocks": 2, "copies": 7, "max_views": 10_000, "cut_off": 0.4}
_FENZI = {"printed": True, "variance": "diagonal", "shrinkage": 0.5, "location_weight": 0.0, "max_tracks": 60_000}
_FENZI_SIFT = {"isotropic": True, "keypoints": 256, "grid": 0, "dimensions": 0, "mirror": "off"}

METHODS = {
    "vit": Recipe(
        "jaxpose.methods.patches:Patches",
        (_LINEAR[0], "jaxpose.methods.linear:Tilted", _LINEAR[1]),
        {"accurate": _ACCURATE, "fast": {"merge": 0.2}},
        trainings=("jaxpose.methods.tuning:Tuning", "jaxpose.methods.parts:Training"),
        defaults={"copies": 3},
    ),
    "cnn": Recipe("jaxpose.methods.cnn:Cnn", _LINEAR, {"paper": _GHODRATI | {"aspect": 1.0, "root": False}}),
    "fisher": Recipe("jaxpose.methods.dense:Fisher", _LINEAR, {"paper": _DENSE}),
    "bow": Recipe("jaxpose.methods.dense:BagOfWords", _LINEAR, {"paper": _DENSE | {"levels": 1, "location": False}}),
    "generative": Recipe(
        "jaxpose.methods.generative:LocalFeatures",
        ("jaxpose.methods.generative:Generative",),
        {"paper": _FENZI | _FENZI_SIFT},
    ),
}


def configure(name: str, settings: Settings | None = None, preset: str | None = None) -> Method:
    """A method with its defaults, then a preset, then settings, which may be given as text."""
    if name not in METHODS:
        raise InputError(f"There is no method {name!r}. Choose from {', '.join(METHODS)}.")
    recipe = METHODS[name]
    if preset is not None and preset not in recipe.presets:
        raise InputError(f"Method {name} has no preset {preset!r}. It has: {', '.join(recipe.presets) or 'none'}.")
    values = {**(recipe.defaults or {}), **(recipe.presets[preset] if preset else {}), **(settings or {})}
    choices = [list(map(pkgutil.resolve_name, names)) for names in ((recipe.encoder,), recipe.heads, recipe.trainings)]
    known = {field.name for kinds in choices for kind in kinds for field in dataclasses.fields(kind)}
    if "features" in values and name == "generative":
        # The name `features` is taken by the encoder's function.
        values["descriptors"] = values.pop("features")
    if unknown := sorted(values.keys() - known):
        raise InputError(f"Method {name} has no setting {unknown[0]!r}. It has: {', '.join(sorted(known))}.")
    parts = ([_part(kind, values) for kind in kinds] for kinds in choices)
    return Method(name, *(next(p for p in built if not p.chosen_by or getattr(p, p.chosen_by)) for built in parts))


def _part(kind: Any, values: Settings) -> Any:
    def plain(key: str, value: Any) -> Any:
        text = str(value).strip()
        words = {"none": None, "true": "on", "yes": "on", "1": "on", "false": "off", "no": "off", "0": "off"}
        word = text.lower()
        return text if key == "backbone" else words.get(word, word) if key == "mirror" or word == "none" else word

    fields = {field.name for field in dataclasses.fields(kind)}
    try:
        return pydantic.TypeAdapter(kind).validate_python(
            {key: plain(key, values[key]) for key in fields & values.keys()}
        )
    except pydantic.ValidationError as invalid:
        fault = invalid.errors()[0]
        if not fault["loc"]:
            raise fault["ctx"]["error"] from None
        key = str(fault["loc"][0])
        raise InputError(f"The setting {key} cannot be {values[key]!r}. {fault['msg']}.") from None
