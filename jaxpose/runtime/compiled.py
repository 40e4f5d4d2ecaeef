"""JAX's cache of compiled programs, which makes every run but the first start quickly."""

import os
import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from jaxpose.runtime import caches

MAX_BYTES = 512 * 2**20
_FOLDER = "JAX_COMPILATION_CACHE_DIR"
_TROUBLE = r"Error (reading|writing) persistent compilation cache entry for '(.*?)'"
_keeps_traces = False


def keeps_traces() -> bool:
    """Only the command line does. A script may change what a function does without changing jaxpose's files."""
    return _keeps_traces


def keep_programs() -> None:
    """Call this before JAX is imported. A user's own choice of folder stands."""
    global _keeps_traces
    _keeps_traces = True
    # A home that cannot be written only costs time.
    with suppress(OSError):
        if _FOLDER not in os.environ:
            folder = caches.folder("compiled")
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                os.environ[_FOLDER] = str(folder)
                os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(MAX_BYTES))
                os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    if os.environ.get(_FOLDER):
        _heal_on_warning(Path(os.environ[_FOLDER]))


def _heal_on_warning(folder: Path) -> None:
    """JAX never rewrites an entry that a kill or a full disk cut short. It only warns, just before it compiles."""
    show = warnings.showwarning

    def heal_or_show(message: Warning | str, *details: Any, **more: Any) -> None:
        trouble = re.match(_TROUBLE, str(message))
        if not trouble:
            return show(message, *details, **more)
        with suppress(OSError):
            for entry in folder.glob("*-cache"):
                if trouble[1] == "reading" and entry.name.startswith(f"{trouble[2]}-"):
                    entry.unlink()
                elif trouble[1] == "writing":
                    # One entry without its time of use stops all further writing.
                    entry.with_name(entry.name.removesuffix("cache") + "atime").touch()

    warnings.filterwarnings("always", _TROUBLE)
    warnings.showwarning = heal_or_show
