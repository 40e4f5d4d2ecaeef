"""How fast objects are tracked: a live frame with a given box, and a 720p video with detection.

python -m experiments.benchmarks.live [--model any] [--photo STREET.jpg]
"""

import argparse
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

import jaxpose
from experiments import common
from jaxpose.data import crops, images, synthetic, video

SIZE, FPS, FRAMES = (1280, 720), 25, 150


def scene(photo: Path | None) -> list[np.ndarray]:
    """A camera that pans across a photo and zooms in on it. Without a photo, it films a toy car."""
    still = crops.resize(images.load(photo) if photo else synthetic.render(0, 60.0, size=(640, 360)), SIZE)
    moves = (
        np.array([[1 + share / 4, 0, -300 * share], [0, 1 + share / 4, -90 * share]])
        for share in np.linspace(0, 1, FRAMES)
    )
    return [cv2.warpAffine(still, move, SIZE) for move in moves]


def update_ms(model: jaxpose.Model, frames: list[np.ndarray], boxes: list[list[int]] | None) -> np.ndarray:
    """Each frame's time, but for the first, which compiles."""
    tracker, times = model.tracker(category="car", fps=FPS), [time.perf_counter()]
    for frame in frames:
        tracker.update(frame, boxes)
        times.append(time.perf_counter())
    return 1000 * np.diff(times)[1:]


def main(arguments: argparse.Namespace) -> None:
    model, frames = jaxpose.load(arguments.model), scene(arguments.photo)
    runs = {
        "`update`, one given box": update_ms(model, frames, [[400, 200, 900, 520]]),
        "`update`, with detection": update_ms(model, frames, None),
    }
    rows = [
        [name, f"{1000 / ms.mean():.1f}", f"{np.median(ms):.1f}", f"{np.percentile(ms, 95):.1f}"]
        for name, ms in runs.items()
    ]
    with tempfile.TemporaryDirectory() as folder:
        with video.Writer(path := Path(folder) / "street.mp4", FPS) as writer:
            for frame in frames:
                writer.write(frame)
        for _ in ("compiles", "is timed"):
            start = time.perf_counter()
            result = model.predict(path, category="car")
            seconds = time.perf_counter() - start
    rows.append(["an H.264 file, with detection", f"{FRAMES / seconds:.1f}", "", ""])
    title = (
        f"{FRAMES} frames of 720p, with {len(result) / FRAMES:.1f} objects a frame in {len(set(result.track))} tracks"
    )
    common.print_table(title, ("work", "frames a second", "median, ms", "95th percentile, ms"), rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="any", help="a model file, or a ready model's name")
    parser.add_argument("--photo", type=Path, help="a photograph with cars, to film")
    common.run(parser, main)
