"""The same network and size as the peers: from pixels on the host to tokens on the host, at each precision."""

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
import torch

from experiments.benchmarks import runtime_peer, torch_peer
from experiments.benchmarks.harness import Case
from jaxpose.data import synthetic
from jaxpose.methods.patches import load_dinov2
from jaxpose.nets import integers
from jaxpose.nets.dinov2 import Dinov2
from jaxpose.runtime import batching, devices

CROPS = 2 * torch_peer.BATCH
# The runtime that works at each precision, and how far any two sides' tokens may differ there.
PRECISIONS = {
    "float32": ("ONNX Runtime, float32", 1e-3),
    "bfloat16": ("OpenVINO", 0.1),
    "int8": ("ONNX Runtime, int8", 0.7),
}


def _tokens(net: Dinov2, pixels: jax.Array) -> jax.Array:
    return jax.vmap(net)(pixels)


def ours(net: Dinov2, pixels: np.ndarray) -> Callable[[], list[np.ndarray]]:
    """In the batches that `fit` and `predict` use."""
    compiled = devices.bind(_tokens, shared=(net,))
    return lambda: next(batching.in_batches(compiled, [(None, list(pixels))], batching.batch_sizes()))[1]


@torch.inference_mode()
def through_torch(net: torch.nn.Module, pixels: np.ndarray) -> np.ndarray:
    batches = (torch_peer.standardised(part, torch_peer.IMAGENET, net.dtype) for part in np.split(pixels, 2))
    return torch.cat([net(batch)[0][:, 1:] for batch in batches]).float().cpu().numpy()


def _runtime(name: str, folder: Path, pixels: np.ndarray) -> Callable[[], list[np.ndarray]]:
    load, threads = runtime_peer.RUNTIMES[name]
    network, pool = load(folder), ThreadPoolExecutor(threads)
    return lambda: list(pool.map(network, pixels))


def agree(tolerance: float, ours: list[np.ndarray], peer: list[np.ndarray]) -> str:
    gap = np.linalg.norm(np.ravel(ours) - np.ravel(peer)) / np.linalg.norm(np.ravel(peer))
    assert gap < tolerance, gap
    return f"tokens differ by {gap:.0e}"


def cases(data: Path | None, keep: Path) -> Iterator[Case]:
    pixels = np.stack([synthetic.render(car % 8, 17.0 * car, size=(224, 224)) for car in range(CROPS)])
    runtime_peer.convert(keep)
    for precision, (runtime, tolerance) in PRECISIONS.items():
        peers = {runtime: _runtime(runtime, keep, pixels)}
        if precision != "int8":
            net = load_dinov2("facebook/dinov2-small", precision)[0]
            peers["transformers"] = functools.partial(
                through_torch, torch_peer.dinov2(getattr(torch, precision)), pixels
            )
        elif integers.are_fastest():
            net = integers.in_bytes(load_dinov2("facebook/dinov2-small")[0])
        else:
            continue
        work = f"DINOv2-small, {CROPS} crops of 224 x 224, {precision}"
        yield Case(work, ours(net, pixels), peers, functools.partial(agree, tolerance), repeats=3)
