"""One mesh over every device of every host.

All hosts run the same program on the same samples. A batch is split along its first axis, and results come back
whole to each host, so the code above never knows how many devices there are.
"""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree

from jaxpose.records.errors import InputError
from jaxpose.runtime import compiled, traces

_COMPILER_OPTIONS: dict[str, dict[str, Any]] = {
    # XLA stops at 256 bits unless it is asked. A processor with narrower vectors ignores this.
    "cpu": {"xla_cpu_prefer_vector_width": 512},
    # Searching Triton's matrix kernels makes a GPU compile for longer than most jobs run.
    "gpu": {"xla_gpu_enable_triton_gemm": False},
}


def join_cluster() -> None:
    """Connect to the other hosts of a TPU pod, a Slurm job or an Open MPI job. Call it before any other JAX work."""
    try:
        jax.distributed.initialize()
    except (ValueError, RuntimeError) as error:
        raise InputError(
            f"No cluster was found ({error}). Launch with srun, with mpirun or on a TPU pod, or call "
            "jax.distributed.initialize with an address from Python."
        ) from error


def is_leader() -> bool:
    """Whether this is the host that writes results."""
    return jax.process_index() == 0


def _sharding(*axes: str) -> NamedSharding:
    return NamedSharding(Mesh(np.array(jax.devices()), ("batch",)), PartitionSpec(*axes))


def _place(tree: PyTree, sharding: NamedSharding) -> PyTree:
    if jax.process_count() == 1:
        return jax.device_put(tree, sharding)
    # device_put would send every array round the cluster, to check that the hosts agree.
    return jax.tree.map(lambda x: jax.make_array_from_callback(np.shape(x), sharding, np.asarray(x).__getitem__), tree)


def replicate(tree: PyTree) -> PyTree:
    return _place(tree, _sharding())


def split(tree: PyTree) -> PyTree:
    """Deal the first axis out to the devices. Its length must be a multiple of their number."""
    return _place(tree, _sharding("batch"))


def round_up(count: int, multiple: int = 1) -> int:
    """The next length that `split` accepts."""
    step = int(np.lcm(multiple, jax.device_count()))
    return -(-count // step) * step


def pad(tree: PyTree, length: int) -> PyTree:
    """Lengthen the first axis by repeating the last entry, which keeps the padding harmless."""
    return jax.tree.map(lambda x: x if len(x) == length else x[np.minimum(np.arange(length), len(x) - 1)], tree)


@functools.cache
def spread(function: Callable[..., Any], static: int = 0, donated: tuple[int, ...] = ()) -> Callable[..., Any]:
    """Jit a function of split and replicated arrays, after `static` hashable ones. Every host gets the result.

    The result takes over the memory of the arguments at the positions `donated`, which must not be used again.
    """
    program = jax.jit(
        function,
        static_argnums=tuple(range(static)),
        donate_argnums=donated,
        out_shardings=_sharding(),
        compiler_options=_COMPILER_OPTIONS.get(jax.default_backend()),
    )
    # A CPU does not run programs in the order of their calls, and two at once mix up their messages to other hosts.
    if jax.process_count() > 1 and jax.default_backend() == "cpu":
        return lambda *arguments: jax.block_until_ready(program(*arguments))
    return program


def bind(function: Callable[..., Any], *static: Hashable, shared: tuple[PyTree, ...]) -> Callable[[PyTree], PyTree]:
    """The spread function of a batch alone: `function(*static, *shared, batch)`.

    The shared arrays are placed and flattened once. The command line also keeps the trace for its later runs, so a
    named tuple in the result must be registered with `jax.export`.
    """
    leaves, structure = jax.tree.flatten(replicate(shared))
    # `jax.export` refuses cuDNN's attention.
    is_kept = compiled.keeps_traces() and jax.device_count() == 1 and jax.default_backend() == "cpu"
    run = _with_kept_trace if is_kept else _with_leaves
    return functools.partial(spread(run, 1), (function, static, structure), leaves)


def _with_leaves(identity: tuple[Any, ...], leaves: list[Any], batch: PyTree) -> PyTree:
    function, static, structure = identity
    return function(*static, *jax.tree.unflatten(structure, leaves), batch)


def _with_kept_trace(identity: tuple[Any, ...], leaves: list[Any], batch: PyTree) -> PyTree:
    return traces.traced(functools.partial(_with_leaves, identity), identity, (leaves, batch))(leaves, batch)
