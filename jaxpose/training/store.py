"""The features of the training copies: in memory while they are small, else in a temporary file."""

import tempfile
import weakref
from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import PyTree

from jaxpose.methods.parts import FeatureRows
from jaxpose.records.errors import InputError
from jaxpose.runtime import caches

MEMORY_BYTES = 600 * 2**20


class FeatureStore:
    """Fixed-size records. The file is read, not mapped, so that it never counts as this process's memory."""

    def __init__(self, example: PyTree, capacity: int) -> None:
        leaves, self._structure = jax.tree.leaves(example), jax.tree.structure(example)
        self._record = np.dtype([(f"leaf{index}", leaf.dtype, leaf.shape) for index, leaf in enumerate(leaves)])
        self._count = 0
        self._memory = np.empty(capacity, self._record) if capacity * self._record.itemsize <= MEMORY_BYTES else None
        if self._memory is None:
            # The system's temporary folder is often held in memory.
            self._folder = caches.folder("features")
            self._folder.mkdir(parents=True, exist_ok=True)
            self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return self._count

    def append(self, features: PyTree) -> None:
        record = np.array(tuple(jax.tree.leaves(features)), self._record)
        if self._memory is not None:
            self._memory[self._count] = record
        else:
            try:
                self._file.seek(self._count * self._record.itemsize)
                self._file.write(record.tobytes())
            except OSError as error:
                raise InputError(f"Features could not be cached in {self._folder}: {error.strerror}.") from error
        self._count += 1

    def _bytes(self, rows: np.ndarray, start: int, stop: int) -> np.ndarray:
        size = self._record.itemsize
        if self._memory is not None:
            return self._memory.view(np.uint8).reshape(-1, size)[rows, start:stop]
        raw = np.empty((len(rows), stop - start), np.uint8)
        for place, row in zip(raw, rows.tolist(), strict=True):
            self._file.seek(row * size + start)
            self._file.readinto(place.data)
        return raw

    def take(self, rows: np.ndarray) -> PyTree:
        records = self._bytes(rows, 0, self._record.itemsize).view(self._record)[:, 0]
        return jax.tree.unflatten(self._structure, [records[name] for name in self._record.names or ()])

    def columns(self, rows: np.ndarray, columns: slice) -> np.ndarray:
        vector = self._record[0]
        start, stop, _ = columns.indices(vector.shape[0])
        return self._bytes(rows, start * vector.base.itemsize, stop * vector.base.itemsize).view(vector.base)


@dataclass(frozen=True)
class Subset:
    features: FeatureRows
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: np.ndarray) -> PyTree:
        return self.features.take(self.rows[rows])

    def columns(self, rows: np.ndarray, columns: slice) -> np.ndarray:
        return self.features.columns(self.rows[rows], columns)
