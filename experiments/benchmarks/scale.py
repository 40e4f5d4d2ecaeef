"""Time and peak memory of whole commands, as their inputs grow: python -m experiments.benchmarks.scale [NAME]..."""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from experiments import common
from experiments.benchmarks.toys import toy_files
from jaxpose.data import synthetic, video


def command(work: str, *arguments: str | Path) -> list[str]:
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "jaxpose", *arguments], stdout=subprocess.DEVNULL)
    # A child's `ru_maxrss` starts at its parent's, so Linux's own high-water mark is read while it runs.
    peak_kilobytes = 0
    while process.poll() is None:
        if mark := re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
            peak_kilobytes = int(mark[1])
        time.sleep(0.05)
    assert process.returncode == 0, work
    return [work, f"{time.perf_counter() - start:.1f}", f"{peak_kilobytes / 1024:.0f}"]


def table(path: Path, header: str, rows: Sequence[Sequence[object]]) -> Path:
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return path


def runs(folder: Path, names: Sequence[str]) -> Iterator[list[str]]:
    toys = toy_files(folder, range(200 if "fit" in names else 10), 100)
    rows = [(sample.image, sample.azimuth_deg, sample.instance) for sample in toys]
    model, data, header = folder / "model", folder / "data.csv", "image,azimuth,instance"
    command(
        "a model", "fit", table(data, header, rows[:1000:10]), "--set", "copies=0", "--category", "car", "--out", model
    )
    if "fit" in names:
        for count in (5000, 20_000):
            yield command(f"fit, {count} samples", "fit", table(data, header, rows[:count]), "--out", folder / "large")
    if "predict" in names:
        for count in (1000, 10_000):
            yield command(f"predict, {count} crops", "predict", model, table(data, header, (rows * 10)[:count]))
    if "photos" in names:
        random, boxes = np.random.default_rng(0), []
        for index in range(10):
            Image.fromarray(synthetic.render(index, 30.0)).resize((4000, 3000)).save(
                path := folder / f"photo{index}.jpg"
            )
            corners = random.integers(2000, size=(30, 2))
            boxes += [(path, *box) for box in np.hstack([corners, corners + random.integers(100, 1000, (30, 2))])]
        data = table(data, "image,x1,y1,x2,y2", boxes)
        yield command("predict, 10 photos of 12 megapixels, 30 boxes of all sizes in each", "predict", model, data)
        yield command("the same photos, with detection", "predict", model, *folder.glob("photo*"), "--detect")
    if "video" in names:
        with video.Writer(folder / "turn.mp4", 30.0) as writer:
            for frame in range(150):
                writer.write(
                    np.pad(synthetic.render(0, 2.0 * frame, size=(480, 320)), ((200, 200), (400, 400), (0, 0)))
                )
        yield command(
            "predict, 150 frames of 720p video, with detection", "predict", model, folder / "turn.mp4", "--detect"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        names = sys.argv[1:] or ("fit", "predict", "photos", "video")
        common.print_table("The default method", ("command", "s", "peak MB"), runs(Path(scratch), names))
