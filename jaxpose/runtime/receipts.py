"""How jaxpose knows its own output again, with no extra file beside it.

A receipt is an extended attribute of the file, which follows it into another container. Where the system has no such
attributes, it lies in the cache folder, under the file's path. A lost receipt only makes jaxpose more careful.
"""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from jaxpose.runtime import caches

_ATTRIBUTE = "user.jaxpose"


class Receipt(NamedTuple):
    # The contents' SHA-256. A growing file has two, from before and after its latest write.
    digests: list[str]
    # What decided the contents, for a file that can be continued.
    recipe: dict[str, str] | None = None


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write(path: Path, receipt: Receipt, *, spare: bool = False) -> None:
    """A `spare` in the cache folder outlives the editors that drop a file's attributes."""
    text = json.dumps(receipt).encode()
    with suppress(OSError, AttributeError):
        os.setxattr(path, _ATTRIBUTE, text)
        if not spare:
            return
    with suppress(OSError):
        entry = _entry(path)
        entry.parent.mkdir(parents=True, exist_ok=True)
        entry.write_bytes(text)


def read(path: Path) -> Receipt:
    for fetch in (lambda: os.getxattr(path, _ATTRIBUTE), _entry(path).read_bytes):
        with suppress(OSError, AttributeError, ValueError, TypeError):
            return Receipt(*json.loads(fetch()))
    return Receipt([])


def is_unchanged(path: Path) -> bool:
    """Whether jaxpose wrote this file, and nobody has changed it since."""
    digests = read(path).digests
    return bool(digests) and digest(path) in digests


def _entry(path: Path) -> Path:
    return caches.entry("receipts", str(path.resolve()))
