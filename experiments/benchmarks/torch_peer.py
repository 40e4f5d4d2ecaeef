"""The PyTorch script that a user would write: transformers' DINOv2-small, and ridge regression onto bumps.

python -m experiments.benchmarks.torch_peer HEAD.npz PICTURE
"""

import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import Dinov2Model

from experiments.benchmarks import ridge

WEIGHTS = "facebook/dinov2-small"
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BATCH = 128 if DEVICE == "cuda" else 16
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def standardised(pixels: np.ndarray, statistics: Sequence[Sequence[float]], dtype: torch.dtype) -> torch.Tensor:
    mean, deviation = torch.tensor(statistics, device=DEVICE) * 255
    return ((torch.from_numpy(pixels).to(DEVICE) - mean) / deviation).permute(0, 3, 1, 2).to(dtype)


def dinov2(dtype: torch.dtype, source: str | Path = WEIGHTS) -> Dinov2Model:
    return Dinov2Model.from_pretrained(source, dtype=dtype).to(DEVICE).eval()


class Ridge:
    def __init__(
        self, size: tuple[int, int] = (224, 224), dtype: torch.dtype = torch.float32, source: str | Path = WEIGHTS
    ) -> None:
        self.size, self.dtype, self.network = size, dtype, dinov2(dtype, source)
        self.head: dict[str, torch.Tensor] = {}

    @torch.inference_mode()
    def features(self, pictures: Sequence[Path | Image.Image], *, mirrored: bool = False) -> Iterator[torch.Tensor]:
        def crop(picture: Path | Image.Image) -> np.ndarray:
            image = Image.open(picture).convert("RGB") if isinstance(picture, Path) else picture
            return np.asarray(image.resize(self.size, Image.Resampling.BILINEAR))[:, :: -1 if mirrored else 1]

        with ThreadPoolExecutor() as pool:
            crops = pool.map(crop, pictures)
            for start in range(0, len(pictures), BATCH):
                batch = np.stack([next(crops) for _ in pictures[start : start + BATCH]])
                yield self.network(standardised(batch, IMAGENET, self.dtype))[0][:, 1:].flatten(1).float()

    def fit(self, pictures: Sequence[Path], azimuths: Sequence[float]) -> "Ridge":
        features = torch.cat([*self.features(pictures), *self.features(pictures, mirrored=True)])
        return self.use(ridge.fit(features.cpu().numpy(), azimuths, list(map(str, pictures))))

    def use(self, head: Mapping[str, np.ndarray]) -> "Ridge":
        self.head = {name.removeprefix("/"): torch.from_numpy(array).to(DEVICE) for name, array in head.items()}
        return self

    def predict(self, pictures: Sequence[Path | Image.Image]) -> np.ndarray:
        return torch.cat([ridge.predict(self.head, batch) for batch in self.features(pictures)]).cpu().numpy()


if __name__ == "__main__":
    print(Ridge().use(np.load(sys.argv[1])).predict([Path(sys.argv[2])])[0])
