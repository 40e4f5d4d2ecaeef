"""Check and time jaxpose on a GPU, with random weights and rendered pictures, so that nothing is downloaded.

python -m experiments.benchmarks.accelerator [NAME]... [--small]

Each check has a process of its own. One that stalls is stopped, and shows where it was. `--small` suits a CPU.
"""

import argparse
import faulthandler
import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from safetensors.numpy import save_file

import jaxpose
from experiments.benchmarks import harness
from experiments.benchmarks.harness import Case
from experiments.benchmarks.toys import toy_files
from jaxpose import metrics
from jaxpose.data import synthetic
from jaxpose.nets import transformer

STALL_SECONDS = 240


def _dinov2(folder: Path, small: bool) -> Path:
    import torch
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    width, layers = (64, 1) if small else (384, 12)
    config = Dinov2Config(hidden_size=width, num_hidden_layers=layers, num_attention_heads=width // 64, image_size=518)
    Dinov2Model(config).save_pretrained(folder / "dinov2")
    return folder / "dinov2"


def _resnet(folder: Path, small: bool) -> Path:
    """ResNet-50 as far as the default layer."""
    random, arrays = np.random.default_rng(0), {}

    def add(convolution: str, norm: str, *shape: int) -> None:
        arrays[f"{convolution}.weight"] = np.float32(random.normal(size=shape) / np.sqrt(np.prod(shape[1:])))
        values = {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}
        arrays.update({f"{norm}.{name}": np.full(shape[0], value, np.float32) for name, value in values.items()})

    inputs = base = 4 if small else 64
    add("conv1", "bn1", base, 3, 7, 7)
    for stage, blocks in enumerate((1, 1, 1) if small else (3, 4, 6)):
        for block in range(blocks):
            name, width = f"layer{stage + 1}.{block}", base * 2**stage
            for index, shape in enumerate([(width, inputs, 1, 1), (width, width, 3, 3), (4 * width, width, 1, 1)], 1):
                add(f"{name}.conv{index}", f"{name}.bn{index}", *shape)
            if block == 0:
                add(f"{name}.downsample.0", f"{name}.downsample.1", 4 * width, inputs, 1, 1)
            inputs = 4 * width
    save_file(arrays, folder / "resnet.safetensors")
    return folder / "resnet.safetensors"


def attention(folder: Path, small: bool) -> Iterator[Case]:
    """Where cuDNN's kernel cannot run, XLA's stands in."""
    kernel = transformer.fused_kernel(jnp.bfloat16, 64) or "xla"
    inputs = tuple(jax.random.normal(jax.random.key(0), (3, 2 if small else 128, 145, 6, 64)))
    fused = jax.jit(jax.vmap(functools.partial(transformer.fused_attention, kernel, jnp.bfloat16)))
    plain = jax.jit(jax.vmap(functools.partial(transformer.plain_attention, jnp.bfloat16, False)))

    def agree(ours: jax.Array, theirs: jax.Array) -> str:
        slopes = (jax.jvp(function, inputs, inputs)[1] for function in (fused, plain))
        gaps = jnp.abs(ours - theirs).max(), jnp.abs(jnp.subtract(*slopes)).max()
        assert max(gaps) < 0.05, gaps
        return "values within {:.0e}, derivatives within {:.0e}".format(*gaps)

    yield Case(f"attention by {kernel}", lambda: fused(*inputs), {"our plain one": lambda: plain(*inputs)}, agree)


def angles(folder: Path, small: bool) -> Iterator[Case]:
    """The network alone, then files to angles, beside `torch.compile`. A small run skips PyTorch's code generator."""
    import torch

    from experiments.benchmarks import network, torch_peer
    from jaxpose.methods.patches import load_dinov2

    source, batch = _dinov2(folder, small), torch_peer.BATCH
    peer = torch_peer.Ridge(dtype=torch.bfloat16, source=source)
    peer.network = torch.compile(peer.network, backend="eager" if small else "inductor")
    pixels = np.stack([synthetic.render(car % 8, 17.0 * car, size=(224, 224)) for car in range(2 * batch)])
    yield Case(
        f"the network, {len(pixels)} crops of 224 x 224, bfloat16",
        network.ours(load_dinov2(str(source), "bfloat16")[0], pixels),
        {"torch.compile": functools.partial(network.through_torch, peer.network, pixels)},
        functools.partial(network.agree, 0.1),
    )
    # Whole batches, so that PyTorch compiles one shape.
    samples = toy_files(folder, range(2), batch)
    files, truth = [sample.image for sample in samples], [sample.azimuth_deg for sample in samples]
    model, copies = jaxpose.fit(samples, backbone=source, copies=0), 1 if small else 16
    peer.fit(files, truth)
    yield Case(
        f"files to angles, {len(files) * copies} pictures",
        lambda: model.predict(files * copies).azimuth,
        {"torch.compile": lambda: peer.predict(files * copies)},
        lambda *sides: " / ".join(_recall(side, truth * copies) for side in sides),
        repeats=3,
    )


def _recall(azimuths_deg: np.ndarray, truth: list[float]) -> str:
    """Even random weights must tell the pictures that the head was fitted on."""
    error = metrics.median_error(metrics.errors(azimuths_deg, truth))
    assert error < 30, error
    return f"median error {error:.1f}"


def method(name: str, folder: Path, small: bool) -> None:
    settings: dict[str, Any] = {"method": name, **({"copies": 0, "mirror": "off"} if small else {})}
    if name == "tuned":
        settings |= {
            "method": "vit",
            "backbone": _dinov2(folder, small),
            "tuned_blocks": 1,
            "steps": 40 if small else 600,
        }
    elif name == "cnn":
        settings["backbone"] = _resnet(folder, small)
    samples = toy_files(folder, *((range(2), 8) if small else (range(10), 48)))
    fitted = harness.measure(lambda: jaxpose.fit(samples, **settings))
    first, again = (harness.measure(lambda: fitted.output.predict([s.image for s in samples])) for _ in range(2))
    recall = _recall(again.output.azimuth, [sample.azimuth_deg for sample in samples])
    print(f"| `{name}`: fit, {len(samples)} pictures | | {fitted.seconds:.3g} | | | | | |")
    print(f"| `{name}`: predict | | {again.seconds:.3g} | | | {first.seconds - again.seconds:.1f} | | {recall} |")


COMPARISONS = {"attention": attention, "angles": angles}
NAMES = (*COMPARISONS, "tuned", "cnn", "fisher", "generative")


def check(name: str, small: bool) -> None:
    faulthandler.dump_traceback_later(STALL_SECONDS, exit=True)
    print(f"{name}: JAX {jax.__version__} on {jax.device_count()} x {jax.devices()[0].device_kind}", file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        if name in COMPARISONS:
            for case in COMPARISONS[name](Path(scratch), small):
                print(*harness.run(case), sep="\n", flush=True)
        else:
            method(name, Path(scratch), small)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}; all by default")
    parser.add_argument("--small", action="store_true", help="tiny networks and few pictures")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"no check is named {', '.join(sorted(unknown))}")
    # JAX would otherwise take most of the GPU's memory before PyTorch starts.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    print(harness.HEADER, flush=True)
    program = f"import sys, experiments.benchmarks.accelerator as a; a.check(sys.argv[1], {arguments.small})"
    failed = [
        n for n in arguments.names or NAMES if subprocess.call([sys.executable, "-c", program, n], cwd=harness.ROOT)
    ]
    sys.exit(f"These failed or stalled: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
