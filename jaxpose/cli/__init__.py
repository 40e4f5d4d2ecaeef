"""The command line. Each command imports what it needs as it runs, which keeps `--help` quick."""

import gc
import signal
import sys

from jaxpose.cli.commands import app
from jaxpose.runtime.compiled import keep_programs


def main() -> None:
    keep_programs()
    # A scheduler's stop then tidies up, as Ctrl-C does.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    # Imports and tracing make a million objects that stay. By default, Python would spend a second searching them.
    gc.set_threshold(200_000, 10, 10)
    try:
        app(prog_name="jaxpose")
    finally:
        gc.freeze()
