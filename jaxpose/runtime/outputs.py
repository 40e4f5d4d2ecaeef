"""Writing files without losing any."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from jaxpose.records.errors import InputError
from jaxpose.runtime import caches, drafts, receipts


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path] = (), overwrite: bool = False) -> None:
    """Refuse, before any work, outputs that cannot be written or would replace an input or each other.

    Without `overwrite`, an output may replace only what jaxpose wrote and nobody has changed since.
    """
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
    if not overwrite:
        check_replaceable(existing.values())
    for folder in {place.parent for place in places}:
        drafts.sweep(folder)


def check_replaceable(paths: Iterable[Path]) -> None:
    kept = [
        path
        for path in paths
        if path.is_file() and path.stat().st_size and not (receipts.is_unchanged(path) or _is_model(path))
    ]
    if kept:
        others = f" The same holds for {len(kept) - 1} more of the outputs." if kept[1:] else ""
        raise InputError(
            f"{kept[0]} exists, and is not known as jaxpose's own unchanged output, so it stays.{others} "
            "Choose another name, or replace it with `overwrite=True`."
        )


@contextmanager
def replacing(path: Path, *, replaceable: bool = True) -> Iterator[Path]:
    """Yield a path to write to. It takes the place of `path` only once it is whole.

    A file that holds a person's own work, such as their labels, is not `replaceable` by a later command.
    """
    path = path.resolve()
    if path.exists() and not path.is_file():
        # A device, such as the null device, must stay one.
        yield path
        return
    try:
        with drafts.drafting(path) as draft:
            yield draft
            # Some file systems report a full disk only now.
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            digests = [receipts.digest(draft)] if replaceable else []
    except OSError as error:
        if error.errno and ".jaxpose-" in str(error.filename or ".jaxpose-"):
            error.filename, error.filename2 = str(path), None
        raise
    receipts.write(path, receipts.Receipt(digests))


@contextmanager
def claimed(path: Path | None) -> Iterator[None]:
    """Keep other runs away from an output. The claim ends with the process, however that ends."""
    with ExitStack() as stack:
        if path and (path.is_file() or path.is_dir() or not path.exists()):
            from filelock import FileLock, Timeout

            lock = caches.entry("claims", os.path.normcase(path.resolve()))
            # A cache folder that cannot be written, or cannot be locked, is no reason to stop.
            with suppress(OSError, NotImplementedError):
                try:
                    stack.enter_context(FileLock(lock, blocking=False))
                except Timeout:
                    raise InputError(f"Another run is writing {path}. Wait for it, or choose another name.") from None
        yield


def _is_model(path: Path) -> bool:
    """A model says what it is, whichever release or machine wrote it."""
    from safetensors import SafetensorError, safe_open

    with suppress(SafetensorError, OSError), safe_open(path, "np") as file:
        return "jaxpose" in (file.metadata() or {})
    return False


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
