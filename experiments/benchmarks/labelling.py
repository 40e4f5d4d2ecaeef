"""python -m experiments.benchmarks.labelling [--data FOLDER] [--photos N]

How long `jaxpose label` keeps a person waiting, in Chromium: from the start of the process to the first suggestion on
the screen, and from a key to the next one. With --data the photos are those of pascal3d, and else toy cars of 12
megapixels.
"""

import argparse
import itertools
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, sync_playwright

from experiments.common import print_table
from jaxpose.data import synthetic

LABELS, THINKING_SECONDS = 30, 1.0
# The word beside the azimuth shows only while a picture and its suggestion do.
_PRESS_AND_WAIT = """async () => {
    const progress = () => document.getElementById("progress").textContent.split(" ")[0];
    const [before, start] = [progress(), performance.now()];
    document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "Enter", bubbles: true}));
    do await new Promise(requestAnimationFrame);
    while (progress() === before || document.getElementById("origin").hidden);
    return (performance.now() - start) / 1000;
}"""


def make_photos(folder: Path, data: Path | None, count: int) -> Path:
    if data:
        originals = sorted((data / "pascal3d" / "images").resolve().glob("*.jpg"))
    else:
        originals = [folder / f"{number}.jpg" for number in range(12)]
        for number, path in enumerate(originals):
            Image.fromarray(synthetic.render(number, 30 * number, size=(800, 600))).resize((4000, 3000)).save(path)
    (photos := folder / "photos").mkdir()
    for number, original in zip(range(count), itertools.cycle(originals)):
        (photos / f"{number}.jpg").symlink_to(original)
    return photos


def waits(page: Page, photos: Path, options: list[str], programs: Path) -> list[str]:
    (out := photos.with_name("labels.csv")).unlink(missing_ok=True)
    command = [sys.executable, "-m", "jaxpose", "label", str(photos), "--out", str(out), "--no-browser", *options]
    cache = {"JAX_COMPILATION_CACHE_DIR": str(programs), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | cache) as server:
        try:
            page.goto(server.stdout.readline())
            page.locator("#origin").wait_for(timeout=600_000)
            first, seconds = time.perf_counter() - start, []
            for _ in range(LABELS):
                time.sleep(THINKING_SECONDS)
                seconds.append(page.evaluate(_PRESS_AND_WAIT))
        finally:
            server.terminate()
    assert out.read_text().count("accepted") == LABELS
    return [f"{first:.1f}", f"{statistics.median(seconds):.3f}", f"{max(seconds):.3f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder that holds pascal3d")
    parser.add_argument("--photos", type=int, default=1000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, sync_playwright() as driver:
        folder = Path(name)
        photos = make_photos(folder, arguments.data, arguments.photos)
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        rows = (
            [" ".join(options) or "none", state, *waits(page, photos, options, folder / f"programs-{len(options)}")]
            for options in ([], ["--category", "car"])
            for state in ("to compile", "kept")
        )
        header = ("options", "programs", "first suggestion, s", "next, median s", "next, slowest s")
        print_table(f"{arguments.photos} photos, {LABELS} labels, one every {THINKING_SECONDS:g} s", header, rows)


if __name__ == "__main__":
    main()
