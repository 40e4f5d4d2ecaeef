"""Traced programs, kept on disk. JAX's cache spares a run the compiling, but not the seconds of tracing before it."""

import functools
import hashlib
import os
import pickle
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax

from jaxpose.runtime import caches
from jaxpose.runtime.drafts import drafting

MAX_ENTRIES = 200
_DIGEST_BYTES = 32


@functools.cache
def _circumstances() -> tuple[Any, ...]:
    """All that a trace depends on beside its arguments."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    code = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
    settings = sorted(item for item in os.environ.items() if item[0].startswith(("JAX_", "FLAX_")))
    return code, settings, jax.devices()[0].device_kind, *map(version, ("jax", "jaxlib", "flax", "numpy"))


def traced(function: Callable[..., Any], identity: object, arguments: Sequence[Any]) -> Callable[..., Any]:
    """The function as an earlier run traced it, if it had the same `identity` and shapes of arguments."""
    leaves, structure = jax.tree.flatten(arguments)
    # Pickle spells out every field and names every function. Only its hash is used.
    spelled = hashlib.sha256(pickle.dumps((identity, structure))).hexdigest()
    entry = caches.entry("traces", (_circumstances(), spelled, [str(jax.typeof(leaf)) for leaf in leaves]))
    if not (program := _read(entry)):
        flat = jax.jit(lambda *leaves: function(*jax.tree.unflatten(structure, leaves)))
        _write(entry, program := bytes(jax.export.export(flat)(*leaves).serialize()))
    call = jax.export.deserialize(bytearray(program)).call
    return lambda *arguments: call(*jax.tree.leaves(arguments))


def _read(entry: Path) -> bytes | None:
    with suppress(OSError):
        content = entry.read_bytes()
        if hashlib.sha256(program := content[_DIGEST_BYTES:]).digest() == content[:_DIGEST_BYTES]:
            entry.touch()
            return program
    return None


def _write(entry: Path, program: bytes) -> None:
    with suppress(OSError):
        with drafting(entry) as draft:
            draft.write_bytes(hashlib.sha256(program).digest() + program)
        for unused in sorted(entry.parent.iterdir(), key=lambda path: path.stat().st_mtime)[:-MAX_ENTRIES]:
            unused.unlink()
