"""Pretrained weights, from huggingface.co or from a local folder.

A source is a folder, a file, a hub id, or a hub id with a revision: `facebook/dinov2-small@ed25f3a...`.
"""

import errno
import functools
import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from huggingface_hub import constants
from safetensors import SafetensorError
from safetensors.numpy import load_file

from jaxpose.records.errors import InputError
from jaxpose.runtime.progress import note

WEIGHTS_FILE = "model.safetensors"


class Pin(NamedTuple):
    revision: str
    checksum: str
    megabytes: int


# Saved models find their networks through these checksums, so an entry is never changed or removed.
PINS = {
    "facebook/dinov2-small": Pin(
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "3a697b872089933d345fd71087af86e85ff31886cf1e2654763dc1884ef2af27",
        88,
    ),
    "facebook/dinov2-base": Pin(
        "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
        "56ea4798c15f10259a6cde315259386329478d41f05908472be56e608cfe7daf",
        346,
    ),
    "google/owlvit-base-patch32": Pin(
        "cbc355fb364588351c5d51c7f74465e8e7ec6f72",
        "212f390aab34c4ca01c10af23dc5b9b8f8fa4627f43165a49a9739a9e425b144",
        613,
    ),
    "timm/resnet18.a1_in1k": Pin(
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "bf00d646886a927fe3bf2bb13b7490966dc87c5406b57bc7433968808ecb67da",
        47,
    ),
    "timm/resnet50.a1_in1k": Pin(
        "767268603ca0cb0bfe326fa87277f19c419566ef",
        "ebc8f1df49e1a2d7b1a5ac8db87d4d20fed7dd788d95b5f8edf319f14bb759fc",
        102,
    ),
}


def resolve(source: str) -> str | None:
    """The commit that a source stands for: its pin, or else the one that was fetched. A local source has none."""
    if _local(source):
        return None
    name, revision = _split(source)
    # The hub's cache keeps each commit's files in a folder of that name.
    return revision if name in PINS and revision == PINS[name].revision else locate(source).parent.name


def at(source: str, revision: str | None) -> str:
    """The source that always gives this revision."""
    return source if revision is None or _local(source) else f"{_split(source)[0]}@{revision}"


def revision_for(source: str, weights_checksum: str) -> str | None:
    """The revision for a model file that records only a checksum. Such a model was fitted on the main branch."""
    if _local(source):
        return None
    return PINS[source].revision if source in PINS and PINS[source].checksum == weights_checksum else "main"


def locate(source: str, filename: str = WEIGHTS_FILE) -> Path:
    """The path of one file of a model. It downloads only what the cache lacks."""
    if local := _local(source):
        if local.is_file() and filename == WEIGHTS_FILE:
            return local
        if not (local / filename).is_file():
            raise InputError(f"{source} has no {filename}. Give a folder that holds the model's files.")
        return local / filename

    name, revision = _split(source)
    # The hub's client takes a fifth of a second to import. The layout of its cache is documented.
    pinned = Path(constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}", "snapshots", revision, filename)
    if name in PINS and revision == PINS[name].revision and os.path.isfile(pinned):  # noqa: PTH113, which never raises
        return pinned

    import huggingface_hub as hub
    from huggingface_hub.utils import validate_repo_id

    try:
        validate_repo_id(name)
        if cached := _cached(name, revision, filename) or _cached_twin(name, revision, filename):
            return cached
        if filename == WEIGHTS_FILE:
            size = f" ({PINS[name].megabytes} MB)" if name in PINS else ""
            note(f"Downloading {name}{size} from huggingface.co. This happens once.")
        return Path(hub.hf_hub_download(name, filename, revision=revision))
    except InputError:
        raise
    # The hub's client raises errors of several libraries, with no common base.
    except Exception as error:
        raise InputError(_explain(error, name, revision, filename)) from error


def _local(source: str) -> Path | None:
    path = os.path.expanduser(source)  # noqa: PTH111, as `Path.expanduser` raises for an unknown user
    return Path(path) if os.path.exists(path) else None  # noqa: PTH110, as `Path.exists` raises for a long name


def _split(source: str) -> tuple[str, str]:
    name, _, revision = source.partition("@")
    return name, revision or (PINS[name].revision if name in PINS else "main")


def _cached(name: str, revision: str, filename: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(name, filename, revision=revision)
    return Path(found) if isinstance(found, str) else None


def _cached_twin(name: str, revision: str, filename: str) -> Path | None:
    """A cached commit with the pinned weights serves as well, as most commits only edit the model's page."""
    if name not in PINS or revision != PINS[name].revision:
        return None
    twin = _cached(name, "main", WEIGHTS_FILE)
    return _cached(name, "main", filename) if twin and _file_checksum(twin) == PINS[name].checksum else None


@functools.cache
def _file_checksum(path: Path) -> str:
    return checksum(_load(path))


def _explain(error: BaseException, name: str, revision: str, filename: str) -> str:
    from huggingface_hub import errors

    # The client reports a busy server as a file that is missing from the cache, with the real error as the cause.
    if isinstance(error, errors.LocalEntryNotFoundError):
        error = error.__cause__ or error
    status = getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(error, errors.HFValidationError):
        return f"{name} is neither a folder nor a Hugging Face id. Check the path, or give it as `backbone=FOLDER`."
    if isinstance(error, errors.GatedRepoError):
        return f"{name} is a gated model. Accept its terms at https://huggingface.co/{name}, then run `hf auth login`."
    if isinstance(error, errors.RevisionNotFoundError):
        return f"{name} has no revision {revision} on huggingface.co. Give a copy of it as `backbone=FOLDER`."
    if isinstance(error, errors.RepositoryNotFoundError):
        return (
            f"{name} is no folder, and huggingface.co has no public model of that name. "
            "Check the name. For a private model, run `hf auth login`."
        )
    if status == 404:
        return f"{name} has no {filename} on huggingface.co. Choose a model that has one."
    if status in (402, 429):
        return (
            f"huggingface.co is limiting the rate of your downloads, so {name} could not be fetched. "
            "Try again later, or run `hf auth login` for a higher limit."
        )
    if status in (401, 403):
        return f"Access to {name} was refused (HTTP {status}). Check your proxy, and your token with `hf auth whoami`."
    if status:
        return f"huggingface.co failed to serve {name} (HTTP {status}). Try again later."
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS):
        return f"{name} could not be saved ({error}). Set HF_HOME to a folder that has room and can be written."
    return (
        f"{name} is not in the cache, and huggingface.co could not be reached ({type(error).__name__}). To work "
        f"offline, run `hf download {name} --revision {revision}` on a connected machine and copy its "
        "~/.cache/huggingface here."
    )


def config(source: str) -> dict[str, Any]:
    path = locate(source, "config.json")
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is not a model's configuration ({error}). Delete it and fetch it again.") from error


def read(source: str) -> dict[str, np.ndarray]:
    """A model's arrays, under the names that its publisher gave them."""
    return _load(locate(source))


def _load(path: Path) -> dict[str, np.ndarray]:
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
