"""The table of methods, and their settings from text. A method's module is imported only when it is used."""

import dataclasses
import importlib
import math
import numbers
import types
import typing
from collections.abc import Mapping
from typing import Any, Literal

from jaxpose.methods.base import Method
from jaxpose.records.errors import InputError

METHODS = {"vit": "Vit", "cnn": "Cnn", "fisher": "Fisher", "bow": "BagOfWords", "generative": "Generative"}

_WORDS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def configure(name: str, settings: Mapping[str, Any] | None = None, preset: str | None = None) -> Method:
    """A method with its defaults, then a preset, then settings, which may be given as text."""
    if name not in METHODS:
        raise InputError(f"There is no method {name!r}. Choose from {', '.join(METHODS)}.")
    method: type[Method] = getattr(importlib.import_module(f"{__name__}.{name}"), METHODS[name])
    if preset is not None and preset not in method.presets:
        raise InputError(f"Method {name} has no preset {preset!r}. It has: {', '.join(method.presets) or 'none'}.")
    hints = typing.get_type_hints(method)
    fields = [field.name for field in dataclasses.fields(method)]
    values = {**(method.presets[preset] if preset else {}), **(settings or {})}
    values = {method.aliases.get(key, key): value for key, value in values.items()}
    for key in values:
        if key not in fields:
            raise InputError(f"Method {name} has no setting {key!r}. It has: {', '.join(sorted(fields))}.")
    return method(**{key: _convert(key, value, hints[key]) for key, value in values.items()})


def _convert(key: str, value: Any, hint: Any) -> Any:
    kinds = typing.get_args(hint) if typing.get_origin(hint) in (typing.Union, types.UnionType) else (hint,)
    text = str(value).strip().lower()
    if type(None) in kinds and text == "none":
        return None
    wanted = []
    for kind in kinds:
        if typing.get_origin(kind) is Literal:
            for choice in typing.get_args(kind):
                if _WORDS.get(text, text) == _WORDS.get(str(choice).lower(), str(choice).lower()):
                    return choice
            wanted += [str(choice) for choice in typing.get_args(kind)]
        elif kind is str:
            return str(value)
        elif kind is bool and text in _WORDS:
            return _WORDS[text]
        elif kind in (int, float) and isinstance(value, str | numbers.Real):
            try:
                if math.isfinite(kind(text)):
                    return kind(text)
            except (ValueError, OverflowError):
                pass
        wanted += {bool: ["true", "false"], int: ["a whole number"], float: ["a number"]}.get(kind, [])
    raise InputError(f"The setting {key} cannot be {value!r}. Give {' or '.join(wanted)}.")
