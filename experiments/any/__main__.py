"""Train the network of the ready model `any` on renders. Run it again to resume. See docs/any.md."""

import argparse
from pathlib import Path

from experiments import common
from experiments.any.training import train

arguments = argparse.ArgumentParser(prog="python -m experiments.any", description=__doc__)
arguments.add_argument("data", type=Path, metavar="DATA", help="the folder that holds `renders` and `backgrounds`")
arguments.add_argument("--work", type=Path, required=True, metavar="DIR", help="the folder for checkpoints and weights")
common.run(arguments, lambda given: print(train(given.data, given.work)))
