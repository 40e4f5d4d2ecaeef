"""An output that is written in place, piece by piece, so that a stopped run keeps what it finished."""

import hashlib
import os
import sys
from contextlib import suppress
from pathlib import Path

from jaxpose.records.errors import InputError
from jaxpose.runtime import receipts


class GrowingFile:
    """Continues a file after its first `kept` bytes. Its receipt holds at every moment, even if the run is killed."""

    def __init__(self, path: Path, recipe: dict[str, str], kept: int = 0) -> None:
        self._path, self._recipe, self._size = path, recipe, kept
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("a+b", buffering=0)
        try:
            self._lock()
            # A table with a person's corrections does not become jaxpose's own by growing.
            self._frozen = receipts.read(path).digests if kept and not receipts.is_unchanged(path) else None
            if path.is_file():
                self._file.truncate(kept)
            self._hash = hashlib.sha256(path.read_bytes() if kept else b"")
            self._sign([self._hash.hexdigest()], spare=True)
        except BaseException:
            self._file.close()
            raise

    def write(self, data: bytes) -> None:
        grown = self._hash.copy()
        grown.update(data)
        self._sign([self._hash.hexdigest(), grown.hexdigest()])
        try:
            rest = data
            while rest:
                rest = rest[self._file.write(rest) :]
            self._hash, self._size = grown, self._size + len(data)
        except BaseException as error:
            # A full disk must not leave half a row.
            with suppress(OSError):
                self._file.truncate(self._size)
            if isinstance(error, OSError):
                error.filename = str(self._path)
            raise

    def close(self) -> None:
        with self._file:
            self._sign([self._hash.hexdigest()], spare=True)
            if self._path.is_file():
                os.fsync(self._file.fileno())

    def _sign(self, digests: list[str], *, spare: bool = False) -> None:
        receipt = receipts.Receipt(digests if self._frozen is None else self._frozen, self._recipe)
        receipts.write(self._path, receipt, spare=spare)

    def _lock(self) -> None:
        """This reaches the runs that a claim does not: those of another user or container."""
        if sys.platform != "win32":
            import fcntl

            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"Another run is writing {self._path}. Wait for it, or choose another name.") from None
            except OSError:
                return  # Some network drives have no locks.
