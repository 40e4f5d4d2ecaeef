"""Draw the picture of the angle convention: python -m experiments.angles_picture docs/angles.png"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from jaxpose.data import synthetic
from jaxpose.data.labels import VIEW_NAMES
from jaxpose.report.overlay import draw_arrow


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    figure = Figure(figsize=(9, 4.6), layout="constrained")
    for index, ax in enumerate(figure.subplots(2, 4).flat):
        azimuth = 45 * index
        pixels = np.pad(synthetic.render(2, azimuth, size=(300, 200)), ((0, 70), (0, 0), (0, 0)), mode="edge")
        draw_arrow(pixels, (40, 0, 260, 240), azimuth)
        ax.imshow(pixels)
        ax.set_title(f"{azimuth}°  {VIEW_NAMES[index]}")
        ax.set_axis_off()
    figure.savefig(out, dpi=100)


if __name__ == "__main__":
    main()
