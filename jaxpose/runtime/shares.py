"""Host work, such as decoding pictures, dealt out to the hosts of a cluster.

Results travel pickled, so the hosts must trust each other.
"""

import io
import itertools
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import jax
import numpy as np

from jaxpose.records.errors import InputError
from jaxpose.runtime.batching import in_threads

Item = TypeVar("Item")
Result = TypeVar("Result")

# How many items a host works on between two exchanges.
SHARE = 8


def in_shares(
    function: Callable[[Item], Result], items: Iterable[Item], held: Callable[[Item], Sequence[Any]] = lambda item: ()
) -> Iterator[Result]:
    """An ordered map in threads. A host works only on its share of the items, and is sent the other results.

    All hosts must call it with the same items, and read it equally far. Bad input raises on all of them. `held` gives
    the objects in an item that its result refers to. They are not sent, so each host gets its own ones back.
    """
    hosts, host = jax.process_count(), jax.process_index()
    if hosts == 1:
        yield from in_threads(function, items)
        return

    def attempt(numbered: tuple[int, Item]) -> tuple[Item, bytes]:
        number, item = numbered
        try:
            return item, _packed(function(item), held(item)) if number % hosts == host else b""
        except InputError as error:
            return item, _packed(error, ())

    attempts = in_threads(attempt, enumerate(items), stride=hosts)
    while turn := list(itertools.islice(attempts, SHARE * hosts)):
        messages = _from_all_hosts(b"".join(packed for _, packed in turn))
        for (item, _), message in zip(turn, itertools.cycle(messages)):
            result = _Unpacker(message, held(item)).load()
            if isinstance(result, InputError):
                raise result
            yield result


def _packed(result: Any, held: Sequence[Any]) -> bytes:
    places = {id(one): place for place, one in enumerate(held)}

    class Packer(pickle.Pickler):
        def persistent_id(self, one: Any) -> int | None:
            return places.get(id(one))

    Packer(message := io.BytesIO()).dump(result)
    return message.getvalue()


class _Unpacker(pickle.Unpickler):
    def __init__(self, message: io.BytesIO, held: Sequence[Any]) -> None:
        super().__init__(message)
        self._held = held

    def persistent_load(self, place: int) -> Any:
        return self._held[place]


def _from_all_hosts(message: bytes) -> list[io.BytesIO]:
    from jax.experimental.multihost_utils import process_allgather

    # Padding to a power of two keeps the compiled shapes few.
    length = 1 << int(np.max(process_allgather(np.array([len(message)]), tiled=True))).bit_length()
    padded = np.frombuffer(message.ljust(length, b"\0"), np.uint8)
    return [io.BytesIO(row.tobytes()) for row in np.asarray(process_allgather(padded[None], tiled=True))]
