"""A file is written under another name, and takes its own only once it is whole."""

import os
import platform
import re
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_HOST = f"{zlib.crc32(platform.node().encode()):08x}"
_NAME = re.compile(r"\.jaxpose-(?P<pid>\d{1,9})-(?P<host>[0-9a-f]{8})?[0-9a-f]{8}(\.[^.]*)?")
# Whether another machine's run is alive cannot be asked, so its draft must lie untouched this long.
_ABANDONED_SECONDS = 24 * 3600


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It takes the place of `path` unless the block raises."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # The suffix stays, as writers choose the format by it.
    draft = path.with_name(f".jaxpose-{os.getpid()}-{_HOST}{os.urandom(4).hex()}{path.suffix}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def sweep(folder: Path) -> None:
    """Delete the drafts that killed runs left in a folder."""
    for draft in folder.glob(".jaxpose-*"):
        with suppress(OSError):
            name = _NAME.fullmatch(draft.name)
            idle_seconds = time.time() - draft.stat().st_mtime
            if name and (idle_seconds > _ABANDONED_SECONDS or (name["host"] == _HOST and _ended(int(name["pid"])))):
                draft.unlink()


def _ended(pid: int) -> bool:
    # Signal 0 only asks, but on Windows it is Ctrl-C.
    if os.name == "posix":
        try:
            os.kill(pid, 0)
        except ProcessLookupError:
            return True
    return False
