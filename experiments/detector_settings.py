"""Choose the detector's prompt for faces and its weight on small boxes, on training pictures only.

python -m experiments.detector_settings DATA

The prompt is the one with the best AP on composed scenes, among those that find 97% of head shots. The weight is the
one with the best mean AP over cars, chairs and those scenes.
"""

import argparse
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from experiments import common, face_scenes
from experiments.detection import MIN_HEAD_SHOTS
from jaxpose.data import crops, images
from jaxpose.data.sources import read_labelled
from jaxpose.detection import finder, owl, patches, prompts
from jaxpose.evaluation import precision
from jaxpose.geometry.boxes import iou
from jaxpose.records.samples import Sample
from jaxpose.runtime import caches

FACE_PROMPTS = ("a face", "a human face", "human face", "face", "a photo of a face", "a photo of a human face")
SIZE_GAINS = (0.0, 0.15, 0.3, 0.45, 0.6)
# In a scene of 900 x 675, and how many faces it has.
FACE_SIZES = {24: 6, 32: 6, 48: 5, 72: 4, 110: 3, 170: 2, 260: 1}
SCENES, HEAD_SHOTS, CHAIR_PHOTOS = 70, 60, 80
# Pixels, and the boxes to be found in them.
Labelled = tuple[np.ndarray, np.ndarray]


class Seen(NamedTuple):
    """Boxes are shares of the picture."""

    boxes: np.ndarray
    logits: np.ndarray
    truth: np.ndarray


def search(pictures: Iterable[Labelled], texts: Sequence[str]) -> list[Seen]:
    def one(pixels: np.ndarray, truth: np.ndarray) -> Seen:
        window = patches.windows(pixels, fine=texts == FACE_PROMPTS)[0]

        def compute() -> np.ndarray:
            (boxes,), (logits,) = owl.network(tuple(texts))((window.pixels[None], window.cells[None]))
            return np.hstack([owl.in_picture(window, np.asarray(boxes)), logits])

        key = owl.Owl(texts[0]).recipe(), texts, len(window.cells), pixels[::7, ::7].tobytes()
        outputs = caches.cached("detections", key, compute)
        return Seen(outputs[:, :4], outputs[:, 4:], np.reshape(truth, (-1, 4)) / np.tile(pixels.shape[1::-1], (1, 2)))

    return list(itertools.starmap(one, pictures))


def photos(samples: Sequence[Sample]) -> Iterator[Labelled]:
    for labels in finder.labels_by_picture(samples):
        yield images.load(labels[0].image), np.array([label.box for label in labels if not label.difficult])


def scenes(faces: Sequence[Sample], things: Sequence[Sample]) -> Iterator[Labelled]:
    """Faces on photos in which the detector sees no person, so that nearly every face is labelled."""
    pictures = (crops.Picture(pixels, *pixels.shape[1::-1]) for pixels, _ in photos(things))
    searched = owl.Owl("person", owl.THRESHOLD / 2).find((picture.pixels, picture) for picture in pictures)
    empty = list(itertools.islice((pixels for pixels, found in searched if found is not None and not len(found)), 23))
    supply = iter(faces)
    for seed, background, (side, count) in zip(
        range(SCENES), itertools.cycle(empty), itertools.cycle(FACE_SIZES.items())
    ):
        yield face_scenes.compose(background, list(itertools.islice(supply, count)), side, (900, 675), seed=seed)


def average_precision(pictures: Sequence[Seen], lead: float, size_gain: float) -> float:
    scores, matched = [], []
    for boxes, logits, truth in pictures:
        found = owl.select(boxes, logits, lead=lead, threshold=finder.LOWEST_THRESHOLD, size_gain=size_gain)
        scores += list(found[:, 4])
        matched += list(precision.match(found[:, :4], truth) != precision.NO_MATCH)
    return 100 * precision.average_precision(scores, matched, sum(len(seen.truth) for seen in pictures))


def share_found(pictures: Sequence[Seen], size_gain: float) -> float:
    found = (owl.select(*seen[:2], lead=0, threshold=owl.THRESHOLD, size_gain=size_gain) for seen in pictures)
    overlaps = [iou(seen.truth, boxes[:, :4]).max(initial=0) for seen, boxes in zip(pictures, found, strict=True)]
    return float(np.mean(np.greater(overlaps, 0.3)))


def main(arguments: argparse.Namespace) -> None:
    def read(table: str) -> list[Sample]:
        return read_labelled([arguments.data / f"{table}-train.csv"], mixed=True)

    faces, things = read("faces/aflw")[::3] + read("faces/pointing04")[::19], read("pascal3d/seven")
    faces = [faces[index] for index in np.random.default_rng(0).permutation(len(faces))]
    composed = search(scenes(faces, [one for one in things if one.category in ("train", "tvmonitor")]), FACE_PROMPTS)
    shots = search(map(face_scenes.head_shot, faces[-HEAD_SHOTS:], itertools.cycle(face_scenes.MARGINS)), FACE_PROMPTS)
    chairs = itertools.islice(photos([one for one in things if one.category == "chair"]), CHAIR_PHOTOS)

    results: dict[str, list[float]] = {}
    for name, pictures in (("car", photos(read("pascal3d/car"))), ("chair", chairs)):
        texts, lead, _ = prompts.query(name)
        seen = search(pictures, texts)
        results[name] = [average_precision(seen, lead, gain) for gain in SIZE_GAINS]
    found = {}
    for index, prompt in enumerate(FACE_PROMPTS):
        seen, heads = ([one._replace(logits=one.logits[:, [index]]) for one in group] for group in (composed, shots))
        results[prompt] = [average_precision(seen, 0.0, gain) for gain in SIZE_GAINS]
        found[prompt] = share_found(heads, 0.0)
    rows = (
        [name, *(f"{ap:.1f}" for ap in aps), f"{found[name]:.0%}" if name in found else ""]
        for name, aps in results.items()
    )
    common.print_table("AP by the weight on small boxes", ("prompt", *map(str, SIZE_GAINS), "head shots found"), rows)
    best = max(FACE_PROMPTS, key=lambda prompt: (found[prompt] >= MIN_HEAD_SHOTS, np.mean(results[prompt])))
    gain = SIZE_GAINS[np.argmax(np.mean([results[name] for name in ("car", "chair", best)], axis=0))]
    print(f"\nThe choice is {best!r}, with a weight of {gain}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    common.run(parser, main)
