"""Pretrained weights, from huggingface.co or from a local folder."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from jaxpose.records.errors import InputError
from jaxpose.runtime.progress import note

WEIGHTS_FILE = "model.safetensors"


def locate(source: str, filename: str = WEIGHTS_FILE, *, size: str = "") -> Path:
    """The path of one file of a model, given its id or folder. It downloads only what the cache lacks."""
    local = Path(source).expanduser()
    if local.is_file() and filename == WEIGHTS_FILE:
        return local
    if local.is_dir():
        if not (local / filename).is_file():
            raise InputError(f"{source} has no {filename}. Give a folder that holds the model's files.")
        return local / filename

    import huggingface_hub as hub

    try:
        cached = hub.try_to_load_from_cache(source, filename)
        if isinstance(cached, str):
            return Path(cached)
        if filename == WEIGHTS_FILE:
            note(f"Downloading {source}{f' ({size})' if size else ''} from huggingface.co. This happens once.")
        return Path(hub.hf_hub_download(source, filename))
    # The hub's client raises errors of several libraries, with no common base.
    except Exception as error:
        raise InputError(
            f"{source} is no folder, and its {filename} could not be downloaded ({type(error).__name__}). "
            f"Check the name. To work offline, run `hf download {source}` on a connected machine and copy "
            "its ~/.cache/huggingface here, or give the downloaded folder in place of the name."
        ) from error


def config(source: str) -> dict[str, Any]:
    path = locate(source, "config.json")
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is not a model's configuration ({error}). Delete it and fetch it again.") from error


def read(source: str, *, size: str = "") -> dict[str, np.ndarray]:
    """A model's arrays, under the names that its publisher gave them."""
    path = locate(source, size=size)
    try:
        return load_file(path)
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path} is not a whole safetensors file ({error}). Delete it and fetch it again.") from error


def checksum(arrays: Mapping[str, np.ndarray]) -> str:
    """SHA-256 of names and values, so the same weights agree whatever file they came in."""
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(name.encode())
        digest.update(np.ascontiguousarray(arrays[name]).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
