"""The command line. Each command imports what it needs as it runs, which keeps `--help` quick."""

import signal
import sys

from jaxpose.cli.commands import app
from jaxpose.runtime.compiled import keep_programs


def main() -> None:
    keep_programs()
    # A scheduler's stop then tidies up, as Ctrl-C does.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    app(prog_name="jaxpose")
