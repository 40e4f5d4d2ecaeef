"""The command line. Each command imports what it needs as it runs, which keeps `--help` quick."""

import os
from contextlib import suppress

import platformdirs

from jaxpose.cli.commands import app

CACHE_BYTES = 512 * 2**20


def main() -> None:
    _keep_compiled_programs()
    app(prog_name="jaxpose")


def _keep_compiled_programs() -> None:
    """JAX reads these when it is imported. A user's own cache is left as it is."""
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    # A home that cannot be written only costs time.
    with suppress(OSError):
        folder = platformdirs.user_cache_path("jaxpose") / "compiled"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
            os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(CACHE_BYTES))
            os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
