"""The same network, size and precision as PyTorch: from pixels on the host to tokens on the host."""

import functools
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
import torch

from experiments.benchmarks import torch_peer
from experiments.benchmarks.harness import Case
from jaxpose.data import synthetic
from jaxpose.methods.patches import load_dinov2
from jaxpose.nets.dinov2 import Dinov2
from jaxpose.runtime import batching, devices

BATCHES = 4


def _tokens(net: Dinov2, pixels: jax.Array) -> jax.Array:
    return jax.vmap(net)(pixels)


def _ours(net: Dinov2, pixels: np.ndarray) -> list[np.ndarray]:
    """In the batches that `fit` and `predict` use."""
    jobs = [(None, list(pixels))] * BATCHES
    done = batching.in_batches(functools.partial(devices.spread(_tokens), net), jobs, batching.batch_sizes())
    return [tokens for _, tokens in done][0]  # noqa: RUF015, as every batch must run


@torch.inference_mode()
def _peer(net: torch.nn.Module, pixels: np.ndarray) -> list[torch.Tensor]:
    batches = (torch_peer.standardised(pixels, torch_peer.IMAGENET, net.dtype) for _ in range(BATCHES))
    return [net(batch)[0][:, 1:].cpu() for batch in batches]


def _agree(ours: list[np.ndarray], peer: list[torch.Tensor]) -> str:
    expected = peer[0].float().cpu().numpy().ravel()
    gap = np.linalg.norm(np.ravel(ours) - expected) / np.linalg.norm(expected)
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
