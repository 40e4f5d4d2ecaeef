"""Draw the picture of the angle convention: python -m experiments.angles_picture docs/angles.png"""

import argparse
from pathlib import Path

from matplotlib.figure import Figure

from jaxpose.data import synthetic
from jaxpose.report.marks import draw_pose

SIZE = 300
# Each row of the picture varies one angle of this pose.
POSE = {"azimuth": 60, "elevation": 15, "roll": 0}
ROWS = {"azimuth": (0, 45, 90, 180, 270), "elevation": (-30, 0, 30, 60, 90), "roll": (-90, -30, 0, 30, 90)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    figure = Figure(figsize=(9, 6.1), layout="constrained")
    for (name, angles), axes in zip(ROWS.items(), figure.subplots(3, 5), strict=True):
        for angle, ax in zip(angles, axes, strict=True):
            azimuth, elevation, roll = (POSE | {name: angle}).values()
            pixels = synthetic.render(15, azimuth, elevation=elevation, roll=roll, size=(SIZE, SIZE))
            draw_pose(pixels, (0, 0, SIZE, SIZE), azimuth, elevation, roll)
            ax.imshow(pixels)
            ax.set(title=f"{name} {angle}°", xticks=[], yticks=[], frame_on=False)
        axes[0].set_ylabel(", ".join(f"{other} {angle}°" for other, angle in POSE.items() if other != name), size=8.5)
    figure.savefig(out, dpi=100)


if __name__ == "__main__":
    main()
