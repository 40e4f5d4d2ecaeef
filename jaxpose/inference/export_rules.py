"""Other spellings for the few operations that jax2onnx converts into slow or invalid ones."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Literal
from jaxtyping import Array, PyTree


def _pad(x: Array, fill: Array, *, padding_config: Any) -> list[Array]:
    """jax2onnx pads only arrays of fixed shape."""
    for axis, (before, after, _) in enumerate(padding_config):
        edges = [[jnp.full((*x.shape[:axis], n, *x.shape[axis + 1 :]), fill)] if n else [] for n in (before, after)]
        x = jnp.concatenate([*edges[0], x, *edges[1]], axis)
    return [x]


def _max_pool(x: Array, *, window_dimensions: Any, window_strides: Any, padding: Any, **_: Any) -> list[Array]:
    """jax2onnx pools over every axis, which is more than ONNX Runtime can."""
    (x,) = _pad(x, jnp.array(-jnp.inf), padding_config=[(*edges, 0) for edges in padding])
    for axis, (window, stride) in enumerate(zip(window_dimensions, window_strides, strict=True)):
        if window > 1:
            starts = x.shape[axis] - window + 1
            shifted = (jax.lax.slice_in_dim(x, shift, shift + starts, stride, axis) for shift in range(window))
            x = functools.reduce(jnp.maximum, shifted)
    return [x]


def _all_at_once(*operands: Array, jaxpr: ClosedJaxpr, num_carry: int = 0, **_: Any) -> list[Array]:
    """The only loop is over attention's heads, which share no state. It suits XLA on a CPU alone."""
    assert num_carry == 0
    axes = tuple(0 if np.ndim(x) > one.ndim else None for x, one in zip(operands, jaxpr.in_avals, strict=True))
    return jax.vmap(functools.partial(_run, jaxpr), axes)(*operands)


# By the name of a primitive: from its operands and parameters to its results.
_RULES: dict[str, Callable[..., list[Array]]] = {
    "pad": _pad,
    "reduce_window_max": _max_pool,
    "scan": _all_at_once,
    "concatenate": lambda *parts, dimension: [jax.lax.concatenate([x for x in parts if x.size], dimension)],
    "jit": lambda *operands, jaxpr, **_: _run(jaxpr, *operands),
    "custom_jvp_call": lambda *operands, call_jaxpr, **_: _run(call_jaxpr, *operands),
}


def _run(program: ClosedJaxpr, *arguments: Any) -> list[Array]:
    jaxpr = program.jaxpr
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*program.consts, *arguments], strict=True))

    def read(variables: Any) -> list[Any]:
        return [variable.val if isinstance(variable, Literal) else values[variable] for variable in variables]

    for equation in jaxpr.eqns:
        kinds: list[Any] = [variable.aval for variable in equation.outvars]
        if any(kind.size for kind in kinds):
            apply = _RULES.get(equation.primitive.name, equation.primitive.bind)
            results = apply(*read(equation.invars), **equation.params)
        else:
            # In an ONNX Reshape, a length of 0 means "as it was".
            results = [np.zeros(kind.shape, kind.dtype) for kind in kinds]
        values.update(zip(equation.outvars, jax.tree.leaves(results), strict=True))
    return read(jaxpr.outvars)


def respelled(function: Callable[[PyTree], PyTree]) -> Callable[[PyTree], PyTree]:
    """The same function. Under `vmap`, the rules see the shapes of one item."""

    def run(argument: PyTree) -> PyTree:
        program, result = jax.make_jaxpr(function, return_shape=True)(argument)
        return jax.tree.unflatten(jax.tree.structure(result), _run(program, *jax.tree.leaves(argument)))

    return run
