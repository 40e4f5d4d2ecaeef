import importlib
import json
import os
from pathlib import Path

import jax
import numpy as np
import pytest
from safetensors.numpy import save_file

import jaxpose
from jaxpose.data import synthetic
from jaxpose.runtime import weights

jax.config.update("jax_numpy_rank_promotion", "raise")
# Tests compare with float32 references, which a GPU's default precision would miss.
jax.config.update("jax_default_matmul_precision", "highest")
# ONNX Runtime would send usage reports.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def missing_peer():
    """Call with a reason. It skips the test, or fails it where every peer must be there."""
    return pytest.fail if os.environ.get("JAXPOSE_REQUIRE_PEERS") else pytest.skip


@pytest.fixture(scope="session")
def peer(missing_peer):
    """Import an outside reference by name."""

    def load(name):
        try:
            return importlib.import_module(name)
        except ImportError:
            missing_peer(f"{name} is not installed")

    return load


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the real data are not beside this checkout")
    return SHARED_DATA


@pytest.fixture(scope="session", autouse=True)
def own_cache_folder(tmp_path_factory):
    """Keep jaxpose's caches out of the user's folder, while downloads stay where they are."""
    with pytest.MonkeyPatch.context() as patch:
        cache = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")).expanduser()
        patch.setenv("HF_HOME", os.environ.get("HF_HOME", str(cache / "huggingface")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    """The folder of a one-block DINOv2 with random weights, which are features enough for toy cars."""
    width, random = 32, np.random.default_rng(0)
    layer = "encoder.layer.0"
    shapes = {
        "embeddings.patch_embeddings.projection": (width, 3, 14, 14),
        **{f"{layer}.attention.attention.{part}": (width, width) for part in ("query", "key", "value")},
        f"{layer}.attention.output.dense": (width, width),
        f"{layer}.mlp.fc1": (2 * width, width),
        f"{layer}.mlp.fc2": (width, 2 * width),
    }
    arrays = {f"{name}.weight": random.normal(size=s) / np.sqrt(np.prod(s[1:])) for name, s in shapes.items()}
    for name in (f"{layer}.norm1", f"{layer}.norm2", "layernorm"):
        arrays |= {f"{name}.weight": np.ones(width), f"{name}.bias": np.zeros(width)}
    arrays |= {f"{layer}.layer_scale{branch}.lambda1": np.ones(width) for branch in (1, 2)}
    arrays["embeddings.cls_token"] = random.normal(size=(1, 1, width))
    arrays["embeddings.position_embeddings"] = 0.1 * random.normal(size=(1, 17, width))
    folder = tmp_path_factory.mktemp("tiny-dinov2")
    save_file({name: array.astype(np.float32) for name, array in arrays.items()}, folder / "model.safetensors")
    sizes = {"patch_size": 14, "num_attention_heads": 2, "num_hidden_layers": 1, "layer_norm_eps": 1e-6}
    (folder / "config.json").write_text(json.dumps({"model_type": "dinov2", **sizes}))
    return folder


@pytest.fixture(scope="session")
def tiny_model(tiny_backbone):
    """Fitted on toy cars 0 to 4, at 24 views each."""
    return jaxpose.fit(synthetic.turntable(range(5), 24), backbone=tiny_backbone, copies=0, dtype="float32")


@pytest.fixture(scope="session")
def pretrained(missing_peer):
    """The folder of a hub model, downloaded if need be."""

    def fetch(name):
        try:
            weights.config(name)
            return weights.locate(name).parent
        except jaxpose.InputError as error:
            missing_peer(str(error))

    return fetch


@pytest.fixture(scope="session")
def assert_gradient():
    """Compare a function's gradient with a central difference along it."""

    def check(function, point, step=0.1):
        both = jax.jit(jax.value_and_grad(function))
        gradient = both(point)[1]
        move = step * gradient / np.abs(gradient).max()
        change = (both(point + move)[0] - both(point - move)[0]) / 2
        assert change == pytest.approx(float(np.vdot(gradient, move)), rel=0.1)

    return check
