"""The same network, size and precision as PyTorch: from pixels on the host to tokens on the device."""

import functools
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
import torch

from experiments.benchmarks import torch_peer
from experiments.benchmarks.harness import Case
from jaxpose import devices
from jaxpose.data import synthetic
from jaxpose.methods.vit import load_dinov2
from jaxpose.nets.dinov2 import Dinov2

BATCHES = 4


def _tokens(net: Dinov2, pixels: jax.Array) -> jax.Array:
    return jax.vmap(net)(pixels)


def _ours(net: Dinov2, pixels: np.ndarray) -> list[jax.Array]:
    return [devices.spread(_tokens)(net, devices.split(pixels)) for _ in range(BATCHES)]


@torch.inference_mode()
def _peer(net: torch.nn.Module, pixels: np.ndarray) -> list[torch.Tensor]:
    tokens = [net(torch_peer.standardised(pixels, torch_peer.IMAGENET, net.dtype))[0][:, 1:] for _ in range(BATCHES)]
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return tokens


def _agree(ours: list[jax.Array], peer: list[torch.Tensor]) -> str:
    expected = peer[0].float().cpu().numpy().ravel()
    gap = np.linalg.norm(np.asarray(ours[0]).ravel() - expected) / np.linalg.norm(expected)
    assert gap < (1e-3 if peer[0].dtype == torch.float32 else 0.1), gap
    return f"tokens differ by {gap:.0e}"


def cases(data: Path | None) -> Iterator[Case]:
    pixels = np.stack([synthetic.render(car % 8, 17.0 * car, size=(224, 224)) for car in range(torch_peer.BATCH)])
    for dtype in ("float32", "bfloat16"):
        net = devices.replicate(load_dinov2("facebook/dinov2-small", dtype)[0])
        yield Case(
            f"DINOv2-small, {BATCHES * len(pixels)} crops of 224 x 224, {dtype}",
            functools.partial(_ours, net, pixels),
            {"transformers": functools.partial(_peer, torch_peer.dinov2(getattr(torch, dtype)), pixels)},
            _agree,
        )
