"""Time and peak memory of every command, as a whole process: python -m experiments.benchmarks.scale [NAME]...

`small` runs each on a little input, twice, since the first run compiles. The other names have large inputs.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from experiments import common
from experiments.benchmarks.harness import environment
from experiments.benchmarks.toys import toy_files, toy_tables, write_table
from jaxpose.data import synthetic, video

# What is done, and Python's arguments for it.
Runs = Iterator[tuple[str, list[str | Path]]]
JAXPOSE = ("-m", "jaxpose")


def measure(arguments: list[str | Path], folder: Path) -> tuple[float, float]:
    """Seconds and peak megabytes. The compiled programs are those of earlier runs in this folder alone."""
    start, given = time.perf_counter(), environment() | {"JAX_COMPILATION_CACHE_DIR": str(folder / "compiled")}
    given["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    process = subprocess.Popen([sys.executable, *arguments], cwd=folder, env=given, stdout=subprocess.DEVNULL)
    # A child's `ru_maxrss` starts at its parent's, so Linux's own high-water mark is read while it runs.
    peak_kilobytes = 0
    while process.poll() is None:
        if mark := re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
            peak_kilobytes = int(mark[1])
        time.sleep(0.02)
    assert process.returncode == 0, arguments
    return time.perf_counter() - start, peak_kilobytes / 1024


def _video(path: Path, frames: int) -> Path:
    with video.Writer(path, 30.0) as writer:
        for frame in range(frames):
            writer.write(np.pad(synthetic.render(0, 2.0 * frame, size=(480, 320)), ((200, 200), (400, 400), (0, 0))))
    return path


def small(folder: Path) -> Runs:
    train, test = toy_tables(folder)
    picture = toy_files(folder, [7], 1)[0].image
    yield "`--help`", [*JAXPOSE, "--help"]
    yield "`info`", [*JAXPOSE, "info", "any"]
    yield "`inspect`, 36 labels", [*JAXPOSE, "inspect", train]
    yield "`predict`, one picture", [*JAXPOSE, "predict", "any", picture]
    yield "the same from Python", ["-c", "import jaxpose, sys; jaxpose.load('any').predict(sys.argv[1])", picture]
    yield "`predict --category`, one picture", [*JAXPOSE, "predict", "any", picture, "--category", "car"]
    yield "`evaluate --report`, 32 labels", [*JAXPOSE, "evaluate", "any", test, "--report", "report.html"]
    yield "`fit`, 36 labels", [*JAXPOSE, "fit", train, "--out", "small.safetensors"]


def once(folder: Path) -> Runs:
    yield "`demo`", [*JAXPOSE, "demo"]
    yield "`export`", [*JAXPOSE, "export", "any", "--out", "any.onnx"]


def crops(folder: Path) -> Runs:
    table = write_table(folder / "many.csv", toy_files(folder, range(5), 100) * 10)
    yield "`inspect`, 5,000 labels", [*JAXPOSE, "inspect", table]
    yield "`predict`, 5,000 crops", [*JAXPOSE, "predict", "any", table]
    yield "`evaluate`, 5,000 labels", [*JAXPOSE, "evaluate", "any", table]


def fit(folder: Path) -> Runs:
    samples = toy_files(folder, range(200), 100)
    for count in (5000, 20_000):
        table = write_table(folder / "train.csv", samples[:count])
        yield f"`fit`, {count:,} labels", [*JAXPOSE, "fit", table, "--out", "large.safetensors"]


def photos(folder: Path) -> Runs:
    random, rows, files = np.random.default_rng(0), ["image,x1,y1,x2,y2"], [f"photo{index}.jpg" for index in range(10)]
    for index, file in enumerate(files):
        Image.fromarray(synthetic.render(index, 30.0)).resize((4000, 3000)).save(folder / file)
        corners = random.integers(2000, size=(30, 2))
        boxes = np.hstack([corners, corners + random.integers(100, 1000, (30, 2))])
        rows += [",".join(map(str, (file, *box))) for box in boxes]
    (folder / "boxes.csv").write_text("\n".join(rows))
    yield "`predict`, 10 photos of 12 megapixels, 30 boxes in each", [*JAXPOSE, "predict", "any", "boxes.csv"]
    yield "the same photos, with detection", [*JAXPOSE, "predict", "any", *files, "--category", "car"]


def videos(folder: Path) -> Runs:
    clip = _video(folder / "turn.mp4", 150)
    yield "`predict`, 150 frames of 720p, with detection", [*JAXPOSE, "predict", "any", clip, "--category", "car"]


GROUPS = {"small": small, "once": once, "predict": crops, "fit": fit, "photos": photos, "video": videos}


def rows(names: list[str], folder: Path) -> Iterator[list[str]]:
    for name in names:
        for work, arguments in GROUPS[name](folder):
            runs = [measure(arguments, folder) for _ in range(2 if name == "small" else 1)]
            seconds = [f"{seconds:.1f}" for seconds, _ in runs]
            yield [work, *[*seconds, ""][:2], f"{runs[-1][1]:.0f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(GROUPS)}; all by default")
    names = parser.parse_args().names or list(GROUPS)
    if unknown := set(names) - GROUPS.keys():
        parser.error(f"nothing is named {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as scratch:
        common.print_table(
            "Whole commands", ("command", "first run, s", "again, s", "peak MB"), rows(names, Path(scratch))
        )
