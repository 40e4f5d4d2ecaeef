"""Writing files without losing any."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from jaxpose.records.errors import InputError


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work, outputs that cannot be written or would replace an input or each other."""
    existing, places = {}, set[Path]()
    for output in outputs:
        place = output.resolve()
        if place in places or not places.isdisjoint(place.parents):
            raise InputError(f"Two outputs would go to {output}. Give each a name of its own.")
        places.add(place)
        _check_writable(output)
        if place.is_file():
            existing[_identity(place)] = output
    if existing:
        for source in inputs:
            if source.is_file() and (clash := existing.get(_identity(source))):
                raise InputError(f"{clash} is an input, and would be overwritten. Write the output somewhere else.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It takes the place of `path` only once it is whole."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists() and not path.is_file():
        # A device, such as the null device, must stay one.
        yield path
        return
    # The suffix stays, as writers choose the format by it.
    draft = path.with_name(f".jaxpose-{os.getpid()}-{os.urandom(4).hex()}{path.suffix}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _check_writable(output: Path) -> None:
    if output.is_dir():
        raise InputError(f"{output} is a folder. Name a file to write.")
    nearest = next(path for path in (output, *output.absolute().parents) if path.exists())
    if nearest != output and not nearest.is_dir():
        raise InputError(f"Cannot write {output}: {nearest} is a file, not a folder.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write {output}: {nearest} is read-only. Choose another place.")


def _identity(path: Path) -> tuple[int, int]:
    """Equal for all names of one file: links, and other letter cases where the file system ignores them."""
    status = path.stat()
    return status.st_dev, status.st_ino
