"""The model file: safetensors arrays, and one JSON document that describes them. See docs/model-file.md."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from jaxpose.model import migration
from jaxpose.records.errors import InputError
from jaxpose.runtime import weights
from jaxpose.runtime.outputs import replacing

FORMAT_VERSION = 2
MAX_BYTES = 4 * 2**30
READY_MODELS = Path(__file__).parents[1] / "ready"


def locate(source: str | Path) -> Path:
    """A file, or else the ready model of that name."""
    ready = {path.stem: path for path in sorted(READY_MODELS.glob("*.safetensors"))}
    path = Path(source).expanduser()
    if path.is_file():
        return path
    if str(source) in ready:
        return ready[str(source)]
    raise InputError(f"There is no model file {source}. Give one made by `jaxpose fit`, or one of: {', '.join(ready)}.")


def _checksum(arrays: Mapping[str, np.ndarray], info: Mapping[str, Any]) -> str:
    described = json.dumps(
        [info, {name: (array.shape, str(array.dtype)) for name, array in arrays.items()}], sort_keys=True
    )
    return weights.checksum({**arrays, "": np.frombuffer(described.encode(), np.uint8)})


def _compact(leaf: Any) -> np.ndarray:
    """Half the bytes, wherever that loses nothing."""
    array = np.array(leaf, order="C")
    with np.errstate(over="ignore"):
        half = array.astype(np.float16) if array.dtype == np.float32 else array
    return half if np.array_equal(half, array) else array


def write(path: Path, tree: PyTree, info: Mapping[str, Any]) -> None:
    """Arrays are named by their path in the tree, such as "head/kernel"."""
    arrays = {
        # A Flax parameter keeps its array in a field of its own.
        jax.tree_util.keystr(keys, simple=True, separator="/").removesuffix("/value"): _compact(leaf)
        for keys, leaf in jax.tree.leaves_with_path(tree)
    }
    metadata = {"format_version": str(FORMAT_VERSION), "jaxpose": json.dumps(info), "checksum": _checksum(arrays, info)}
    with replacing(path) as temporary:
        temporary.write_bytes(save(arrays, metadata))


def nest(arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Nested dicts from names such as "head/kernel". Half precision is only for storage."""
    tree: dict[str, Any] = {}
    for name, array in arrays.items():
        *parents, leaf = name.split("/")
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[leaf] = array.astype(np.float32) if array.dtype == np.float16 else array
    return tree


def read(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arrays, as nested dicts, and their description, both in the present format."""
    remedy = "Give a whole file made by `jaxpose fit`."
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES // 2**30} GB for a model. {remedy}")
    try:
        with safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            if "jaxpose" not in metadata:
                raise InputError(f"{path} is a safetensors file, but not a jaxpose model. {remedy}")
            if int(metadata["format_version"]) > FORMAT_VERSION:
                raise InputError(
                    f"{path} has model format {metadata['format_version']}, which is newer than this jaxpose reads "
                    f"({FORMAT_VERSION}). Upgrade jaxpose."
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        info = json.loads(metadata["jaxpose"])
        if metadata["checksum"] != _checksum(arrays, info):
            raise InputError(f"{path} is damaged: its contents do not match their checksum. {remedy}")
    except InputError:
        raise
    except (SafetensorError, OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged, or is not a jaxpose model ({error}). {remedy}") from error
    tree = nest(arrays)
    for version in range(int(metadata["format_version"]), FORMAT_VERSION):
        migration.STEPS[version](tree, info)
    return tree, {"format_version": int(metadata["format_version"]), **info}
