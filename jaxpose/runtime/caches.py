"""What jaxpose keeps in the user's cache folder. A lost, damaged or unwritable entry only costs time."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from jaxpose.runtime.drafts import drafting

if TYPE_CHECKING:
    from numpy import ndarray


def folder(kind: str) -> Path:
    return platformdirs.user_cache_path("jaxpose") / kind


def entry(kind: str, key: object) -> Path:
    """The key holds all that the entry depends on, as text, numbers and tuples of them."""
    return folder(kind) / hashlib.sha256(ascii(key).encode()).hexdigest()[:32]


def load(kind: str, key: object) -> "ndarray | None":
    # The command line imports this file before it knows whether it needs NumPy.
    import numpy as np

    try:
        return np.load(entry(kind, key).with_suffix(".npy"))
    except (OSError, ValueError, EOFError):
        return None


def store(kind: str, key: object, array: "ndarray") -> None:
    import numpy as np

    with suppress(OSError), drafting(entry(kind, key).with_suffix(".npy")) as draft:
        np.save(draft, array)


def cached(kind: str, key: object, compute: "Callable[[], ndarray]") -> "ndarray":
    array = load(kind, key)
    if array is None:
        store(kind, key, array := compute())
    return array
