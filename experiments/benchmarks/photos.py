"""Whole photographs, with detection. Both sides run the same two networks, at the same sizes and precision."""

import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import AutoTokenizer, OwlViTForObjectDetection

import jaxpose
from experiments.benchmarks.harness import Case
from experiments.benchmarks.torch_peer import DEVICE, Ridge, standardised
from experiments.benchmarks.toys import toy_files
from jaxpose.data.sources import read_labelled
from jaxpose.detection import owl, prompts
from jaxpose.geometry.boxes import iou
from jaxpose.nets import owlvit
from jaxpose.nets.transformer import fast_dtype

PHOTOS, BATCH = (128, 16) if DEVICE == "cuda" else (24, 4)


class Peer:
    """It embeds the prompts once, decodes in threads, and batches both networks."""

    @torch.inference_mode()
    def __init__(self, pose: Ridge) -> None:
        self.pose, self.query = pose, prompts.query("car")
        self.detector = OwlViTForObjectDetection.from_pretrained(owl.WEIGHTS, dtype=pose.dtype).to(DEVICE).eval()
        tokens = AutoTokenizer.from_pretrained(owl.WEIGHTS)(list(self.query.texts), padding=True, return_tensors="pt")
        text = self.detector.owlvit
        self.embeddings = text.text_projection(text.text_model(**tokens.to(DEVICE)).pooler_output)[None]

    @torch.inference_mode()
    def __call__(self, files: Sequence[Path]) -> list[np.ndarray]:
        def decode(path: Path) -> tuple[Image.Image, np.ndarray]:
            image = Image.open(path).convert("RGB")
            return image, np.asarray(image.resize((768, 768), Image.Resampling.BILINEAR))

        boxes, crops = [], []
        with ThreadPoolExecutor() as pool:
            decoded = pool.map(decode, files)
            for _ in range(len(files) // BATCH):
                images, pixels = zip(*(next(decoded) for _ in range(BATCH)), strict=True)
                batch = standardised(np.stack(pixels), (owlvit.CLIP_MEAN, owlvit.CLIP_DEVIATION), self.pose.dtype)
                grid = self.detector.image_embedder(batch)[0]
                logits = self.detector.class_predictor(grid.flatten(1, 2), self.embeddings)[0].float().cpu().numpy()
                centres, sides = np.split(
                    self.detector.box_predictor(grid.flatten(1, 2), grid).float().cpu().numpy(), 2, 2
                )
                corners = np.concatenate([centres - sides / 2, centres + sides / 2], axis=2)
                for image, *outputs in zip(images, corners, logits, strict=True):
                    found = owl.select(*outputs, lead=self.query.lead, threshold=owl.THRESHOLD)
                    boxes.append(found[:, :4] * np.tile(image.size, 2))
                    crops += [image.crop(tuple(box)) for box in boxes[-1]]
        if crops:
            self.pose.predict(crops)
        return boxes


def _agree(ours: jaxpose.Predictions, peer: list[np.ndarray]) -> str:
    shared = sum(
        (iou(ours.boxes[ours.image_index == index], boxes) > 0.7).any(axis=1).sum() for index, boxes in enumerate(peer)
    )
    theirs = sum(map(len, peer))
    assert shared >= 0.8 * max(len(ours), theirs), (shared, len(ours), theirs)
    return f"{shared} boxes shared of {len(ours)} / {theirs}"


def cases(data: Path | None) -> Iterator[Case]:
    with tempfile.TemporaryDirectory() as folder:
        train = toy_files(Path(folder), range(3), 12)
        model = jaxpose.fit(train, category="car", copies=0)
        pose = Ridge(model.predictor.framing(1, 1)[:2], getattr(torch, fast_dtype()))
        peer = Peer(pose.fit([sample.image for sample in train], [sample.azimuth_deg for sample in train]))
        samples = read_labelled([data / "pascal3d/car-val.csv"]) if data else toy_files(Path(folder), range(3, 11), 16)
        files = list(dict.fromkeys(sample.image for sample in samples))[:PHOTOS]
        yield Case(
            f"{len(files)} whole photos with detection, {fast_dtype()}",
            lambda: model.predict(files, detect=True),
            {"transformers": lambda: peer(files)},
            _agree,
            repeats=3,
        )
