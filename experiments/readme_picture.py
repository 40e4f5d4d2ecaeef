"""Draw the README's picture: the answers of `any` for some CC0 renders, by Kenney and from pmndrs market."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

import jaxpose
from experiments import common
from jaxpose.report.overlay import annotate

# Each render, and by how many degrees it is turned.
SHOWN = {"truck019/03": 0, "chair072/05": 0, "animal033/02": 0, "bicycle005/04": 0, "boat008/01": 0, "car029/06": 25}
CELL, HEIGHT, SIDE = 230, 250, 180


def main(arguments: argparse.Namespace) -> None:
    canvas, boxes = Image.new("RGBA", (CELL * len(SHOWN), HEIGHT), (232, 236, 241)), []
    for index, (name, roll_deg) in enumerate(SHOWN.items()):
        render = Image.open(arguments.data / "renders" / f"{name}.webp").rotate(
            roll_deg, Image.Resampling.BICUBIC, True
        )
        render = render.crop(render.getbbox())
        width, height = (round(side * SIDE / max(render.size)) for side in render.size)
        left, top = CELL * index + (CELL - width) // 2, (HEIGHT - height) // 2 + 8
        canvas.alpha_composite(render.resize((width, height), Image.Resampling.LANCZOS), (left, top))
        boxes.append((left, top, left + width, top + height))
    pixels = np.asarray(canvas.convert("RGB"))
    Image.fromarray(annotate(pixels, jaxpose.load("any").predict(pixels, [boxes]).rows)).save(arguments.out, quality=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA", help="the folder that holds `renders`")
    parser.add_argument("out", type=Path, metavar="PICTURE")
    common.run(parser, main)
