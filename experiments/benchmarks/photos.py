"""Whole photographs, from files to boxes and angles: the ready `car` and `any`, and a script on transformers.

python -m experiments.benchmarks.photos DATA [--photos N] [--backbone facebook/dinov2-small]

The first run also fits the script's head, which takes about a minute. Later runs find it in the cache.
"""

import argparse
import functools
import itertools
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import AutoTokenizer, OwlViTForObjectDetection

import jaxpose
from experiments import common
from experiments.benchmarks import harness
from experiments.benchmarks.torch_peer import DEVICE, Ridge, standardised
from experiments.benchmarks.toys import toy_files
from jaxpose.data.sources import read_labelled
from jaxpose.detection import finder, owl, prompts
from jaxpose.evaluation import precision
from jaxpose.geometry.boxes import iou
from jaxpose.nets import owlvit
from jaxpose.nets.transformer import fast_dtype
from jaxpose.runtime import caches

PHOTOS, BATCH = (128, 16) if DEVICE == "cuda" else (32, 4)
# That of `car`.
BACKBONE = "facebook/dinov2-base"
# For each photo, a row of x1, y1, x2, y2, score and azimuth for each object, best first.
Answers = list[np.ndarray]


def _ridge(train: Sequence[jaxpose.Sample], crop_size: tuple[int, int], backbone: str) -> Ridge:
    ridge, azimuths = Ridge(crop_size, getattr(torch, fast_dtype()), backbone), [sample.azimuth_deg for sample in train]

    @functools.cache
    def head() -> dict[str, np.ndarray]:
        crops = [Image.open(sample.image).convert("RGB").crop(sample.box) for sample in train]
        return {name: array.cpu().numpy() for name, array in ridge.fit(crops, azimuths).head.items()}

    def part(name: str) -> np.ndarray:
        key = backbone, crop_size, azimuths, name
        return caches.cached("benchmarks", key, lambda: head()[name])

    return ridge.use({name: part(name) for name in ("kernel", "bias", "grid")})


class Peer:
    """OWL-ViT as it is published, then ridge regression on DINOv2.

    It embeds the prompts once, decodes in threads, and batches both networks. It is lent our prompts, our rules for
    scoring boxes, our precision and our size of crop, so it differs only in how the networks are run and trained.
    """

    @torch.inference_mode()
    def __init__(self, train: Sequence[jaxpose.Sample], crop_size: tuple[int, int], backbone: str) -> None:
        self.pose, self.query = _ridge(train, crop_size, backbone), prompts.query("car")
        self.detector = OwlViTForObjectDetection.from_pretrained(owl.WEIGHTS, dtype=self.pose.dtype).to(DEVICE).eval()
        tokens = AutoTokenizer.from_pretrained(owl.WEIGHTS)(list(self.query.texts), padding=True, return_tensors="pt")
        text = self.detector.owlvit
        self.embeddings = text.text_projection(text.text_model(**tokens.to(DEVICE)).pooler_output)[None]

    @torch.inference_mode()
    def __call__(self, files: Sequence[Path]) -> Answers:
        def decode(path: Path) -> tuple[Image.Image, np.ndarray]:
            image = Image.open(path).convert("RGB")
            return image, np.asarray(image.resize((768, 768), Image.Resampling.BILINEAR))

        found, crops = [], []
        with ThreadPoolExecutor() as pool:
            decoded = pool.map(decode, files)
            while batch := list(itertools.islice(decoded, BATCH)):
                images, pixels = zip(*batch, strict=True)
                for image, boxes in zip(images, self._detect(np.stack(pixels)), strict=True):
                    found.append(boxes * (*image.size, *image.size, 1))
                    crops += [image.crop(tuple(box)) for box in found[-1][:, :4]]
        azimuths = np.split(self.pose.predict(crops), np.cumsum(list(map(len, found)))[:-1])
        return [np.column_stack(pair) for pair in zip(found, azimuths, strict=True)]

    def _detect(self, pixels: np.ndarray) -> Iterator[np.ndarray]:
        inputs = standardised(pixels, (owlvit.CLIP_MEAN, owlvit.CLIP_DEVIATION), self.pose.dtype)
        grid = self.detector.image_embedder(inputs)[0]
        logits = self.detector.class_predictor(grid.flatten(1, 2), self.embeddings)[0].float().cpu().numpy()
        centres, sides = np.split(self.detector.box_predictor(grid.flatten(1, 2), grid).float().cpu().numpy(), 2, 2)
        for outputs in zip(np.concatenate([centres - sides / 2, centres + sides / 2], axis=2), logits, strict=True):
            yield owl.select(*outputs, lead=self.query.lead, threshold=owl.THRESHOLD)


def _figures(answers: Answers, labels: Sequence[Sequence[jaxpose.Sample]]) -> str:
    truth, objects = [], 0
    for found, samples in zip(answers, labels, strict=True):
        wanted = [sample for sample in samples if not sample.difficult]
        taken = precision.match(found[:, :4], [sample.box for sample in wanted])
        truth += [np.nan if index == precision.NO_MATCH else wanted[index].azimuth_deg for index in taken]
        objects += len(wanted)
    score, azimuth = np.vstack(answers)[:, 4:].T
    ap = precision.average_precision(score, np.isfinite(truth), objects)
    avp = (precision.average_viewpoint_precision(score, azimuth, truth, objects, views) for views in (8, 24))
    return "AP {:.1%}, AVP8 {:.1%}, AVP24 {:.1%}".format(ap, *avp)


def _agree(labels: Sequence[Sequence[jaxpose.Sample]], result: jaxpose.Predictions, peer: Answers) -> str:
    table = np.column_stack([result.boxes, result.score, result.azimuth])
    ours = [table[result.image_index == index] for index in range(len(peer))]
    shared = sum((iou(a[:, :4], b[:, :4]) > 0.5).any(axis=1).sum() for a, b in zip(ours, peer, strict=True))
    counts = len(result), sum(map(len, peer))
    assert shared >= 0.7 * min(counts), (shared, counts)
    boxes = f"{shared} boxes shared of {counts[0]} / {counts[1]}"
    return f"{boxes}; ours {_figures(ours, labels)}; peer {_figures(peer, labels)}" if labels else boxes


def cases(data: Path | None, photos: int = PHOTOS, backbone: str = BACKBONE) -> Iterator[harness.Case]:
    """The figures are of the boxes that were timed, which are those above the threshold of `predict`."""
    model, general, labels = jaxpose.load("car"), jaxpose.load("any"), []
    with tempfile.TemporaryDirectory() as folder:
        if data:
            train = [sample for sample in read_labelled([data / "pascal3d/car-train.csv"]) if not sample.difficult]
            labels = finder.labels_by_picture(read_labelled([data / "pascal3d/car-val.csv"]))
            labels = labels[:: max(len(labels) // photos, 1)][:photos]
            files = [samples[0].image for samples in labels]
        else:
            train = toy_files(Path(folder), range(3), 12)
            files = [sample.image for sample in toy_files(Path(folder), range(3, 11), 16)][:photos]
        peer = Peer(train, model.predictor.framing(1, 1)[:2], backbone)
        yield harness.Case(
            f"{len(files)} whole photos with detection",
            lambda: model.predict(files),
            {f"transformers, {backbone}, {fast_dtype()}": lambda: peer(files)},
            functools.partial(_agree, labels),
            repeats=2,
            variants={"`any`": lambda: general.predict(files, category="car")},
        )


def main(arguments: argparse.Namespace) -> None:
    for case in cases(arguments.data, arguments.photos, arguments.backbone):
        print(harness.HEADER, *harness.run(case), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--photos", type=int, default=PHOTOS, help="how many of the 245 validation photos to take")
    parser.add_argument("--backbone", default=BACKBONE, help="the network from which the script reads the angle")
    common.run(parser, main)
