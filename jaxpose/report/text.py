"""A model's description, for people to read."""

from collections.abc import Mapping
from typing import Any


def facts(info: Mapping[str, Any]) -> list[tuple[str, str]]:
    """A title and a value for each entry that is set."""
    return [(key.replace("_", " "), _phrase(value)) for key, value in info.items() if value not in (None, "", {}, [])]


def _phrase(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key}={_phrase(entry)}" for key, entry in value.items() if entry is not None)
    if isinstance(value, list | tuple):
        return ", ".join(map(_phrase, value))
    return f"{value:g}" if isinstance(value, float) else str(value)
