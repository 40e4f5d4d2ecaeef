"""The script of someone who cares about speed: DINOv2-small at 224 x 224 on OpenVINO or ONNX Runtime, and ridge.

python -m experiments.benchmarks.runtime_peer RUNTIME FOLDER HEADS.npz TABLE.csv

It prints an azimuth for each row, from the head of the row's category. `FOLDER` holds what `convert` wrote. Threads
decode the pictures, and every core runs crops of its own, which is faster than to share one crop between them.
"""

import csv
import functools
import itertools
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from experiments.benchmarks import ridge

# Both runtimes would otherwise send usage reports to their makers.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None

SIZE = 224
CORES = len(os.sched_getaffinity(0))
# From one crop to its patch tokens, flat. Any thread may call it.
Network = Callable[[np.ndarray], np.ndarray]
Row = Mapping[str, str]


def _openvino(folder: Path) -> Network:
    """In bfloat16 where the processor has it, which is OpenVINO's default."""
    import openvino

    options = {"PERFORMANCE_HINT": "THROUGHPUT", "CACHE_DIR": str(folder / "openvino")}
    compiled = openvino.Core().compile_model(folder / "float32.onnx", "CPU", options)
    # Its first request can deadlock if several threads make one at once.
    compiled([np.zeros((1, SIZE, SIZE, 3), np.uint8)])
    request_of = functools.cache(lambda thread: compiled.create_infer_request())
    return lambda crop: request_of(threading.get_ident()).infer([crop[None]])[0].ravel()


def _onnxruntime(precision: str, folder: Path) -> Network:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / f"{precision}.onnx", options)
    return lambda crop: session.run(None, {"crop": crop[None]})[0].ravel()


# With each, how many threads keep it busy. OpenVINO has workers of its own, which these only feed.
RUNTIMES = {
    "OpenVINO": (_openvino, 2 * CORES),
    "ONNX Runtime, int8": (functools.partial(_onnxruntime, "int8"), CORES),
    "ONNX Runtime, float32": (functools.partial(_onnxruntime, "float32"), CORES),
}


def convert(folder: Path) -> None:
    """Write the network as ONNX, in float32 and in int8, unless it is there."""
    if (folder / "int8.onnx").exists():
        return
    import torch
    from onnxruntime import quantization

    from experiments.benchmarks import torch_peer

    class Tokens(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.network = torch_peer.dinov2(torch.float32).cpu()

        def forward(self, crop: torch.Tensor) -> torch.Tensor:
            mean, deviation = torch.tensor(torch_peer.IMAGENET) * 255
            return self.network(((crop - mean) / deviation).permute(0, 3, 1, 2))[0][:, 1:]

    crop, exact = torch.zeros(1, SIZE, SIZE, 3, dtype=torch.uint8), folder / "float32.onnx"
    torch.onnx.export(Tokens().eval(), (crop,), exact, input_names=["crop"], dynamo=False)
    quantization.quant_pre_process(exact, exact, skip_symbolic_shape=True)
    quantization.quantize_dynamic(exact, folder / "int8.onnx", op_types_to_quantize=["MatMul"], per_channel=True)


def read(table: Path) -> list[Row]:
    with table.open(newline="") as file:
        return [{"category": "", **row, "image": str(table.parent / row["image"])} for row in csv.DictReader(file)]


def features(runtime: str, folder: Path, rows: Iterable[Row], *, mirrored: bool = False) -> Iterator[np.ndarray]:
    load, threads = RUNTIMES[runtime]
    network = load(folder)
    cv2.setNumThreads(0)

    def of_picture(group: Sequence[Row]) -> list[np.ndarray]:
        picture, tokens = cv2.imread(group[0]["image"], cv2.IMREAD_COLOR_RGB), []
        for row in group:
            x1, y1, x2, y2 = (
                max(round(float(row.get(name, 1e9 * ("2" in name)))), 0) for name in ("x1", "y1", "x2", "y2")
            )
            crop = cv2.resize(picture[y1:y2, x1:x2], (SIZE, SIZE))
            tokens.append(network(cv2.flip(crop, 1) if mirrored else crop))
        return tokens

    with ThreadPoolExecutor(threads) as pool:
        pictures = [list(group) for _, group in itertools.groupby(rows, lambda row: row["image"])]
        yield from itertools.chain.from_iterable(pool.map(of_picture, pictures))


def fit(folder: Path, table: Path, heads: Path) -> None:
    """A head for each category, on OpenVINO's tokens. All three runtimes use it."""
    everything, arrays = read(table), {}
    for category in {row["category"] for row in everything}:
        rows = [row for row in everything if row["category"] == category]
        tokens = np.stack([x for side in (False, True) for x in features("OpenVINO", folder, rows, mirrored=side)])
        groups = [row.get("instance") or row["image"] for row in rows]
        head = ridge.fit(tokens, [float(row["azimuth"]) for row in rows], groups)
        arrays |= {f"{category}/{name}": array for name, array in head.items()}
    np.savez(heads, **arrays)


def predict(runtime: str, folder: Path, heads: Path, table: Path) -> Iterator[int]:
    rows, arrays = read(table), dict(np.load(heads))
    answered = zip(rows, features(runtime, folder, rows), strict=True)
    for category, run in itertools.groupby(answered, lambda pair: pair[0]["category"]):
        head = {name: arrays[f"{category}/{name}"] for name in ("kernel", "bias", "grid")}
        while batch := [tokens for _, tokens in itertools.islice(run, 32)]:
            yield from ridge.predict(head, np.stack(batch)).tolist()


if __name__ == "__main__":
    print(*predict(sys.argv[1], *map(Path, sys.argv[2:])), sep="\n")
