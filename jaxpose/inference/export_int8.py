"""Round the kernels of an ONNX graph's network to bytes. The head, the calibration and the maximiser stay float32.

ONNX Runtime's own dynamic quantiser rounds a whole batch by one range, so a crop's answer would depend on its
neighbours. Here each token has a range of its own.
"""

import functools
from collections.abc import Collection

import numpy as np
import onnx_ir as ir

# A dense layer's kernel keeps 7 bits. With 8, x86 processors without VNNI overflow as they sum two products.
LARGEST_FACTOR = 64


def _rounded(kernel: np.ndarray, largest: int) -> tuple[np.ndarray, np.ndarray]:
    """Whole numbers, and a scale for each output, which is the last axis."""
    scale = np.abs(kernel).max(axis=tuple(range(kernel.ndim - 1))) / largest + np.float32(1e-30)
    return np.round(kernel / scale).astype(np.int8), scale


def _op(before: ir.Node, kind: str, *inputs: ir.Value | np.ndarray | np.generic | None, **attributes: int) -> ir.Value:
    """Add a node to the graph, with any arrays as constants."""
    graph, values = before.graph, []
    assert graph is not None
    for value in inputs:
        if isinstance(value, np.ndarray | np.generic):
            value = ir.val(f"int8_{len(graph.initializers)}", const_value=ir.tensor(np.asarray(value)))
            graph.register_initializer(value)
        values.append(value)
    node = ir.node(kind, values, attributes)
    graph.insert_before(before, node)
    return node.outputs[0]


def _dense(node: ir.Node, kernel: np.ndarray) -> None:
    op, x = functools.partial(_op, node), node.inputs[0]
    whole, scale = _rounded(kernel, LARGEST_FACTOR)
    step, zero = np.float32(1 / 127), np.uint8(128)
    peak = op("Max", op("ReduceMax", op("Abs", x), np.array([-1])), np.float32(1e-30))
    sums = op("MatMulInteger", op("QuantizeLinear", op("Div", x, peak), step, zero), whole, zero)
    product = op("Mul", op("Mul", op("Cast", sums, to=ir.DataType.FLOAT), step * scale), peak)
    node.outputs[0].replace_all_uses_with(product)


def _convolution(reordering: ir.Node, kernel: np.ndarray) -> None:
    """Its kernel is only stored in bytes. The runtime widens it as it opens the file."""
    op, (whole, scale) = functools.partial(_op, reordering), _rounded(kernel, 127)
    reordering.replace_input_with(0, op("Mul", op("Cast", whole, to=ir.DataType.FLOAT), scale))


def quantise(graph: ir.Graph, network_shapes: Collection[tuple[int, ...]]) -> None:
    """`network_shapes` tell the network's kernels from other constants. Replaced nodes are left unused."""
    for value in list(graph.initializers.values()):
        if value.const_value is not None and (kernel := value.const_value.numpy()).shape in network_shapes:
            for node, position in value.uses():
                if node.op_type == "MatMul" and position == 1:
                    _dense(node, kernel)
                elif node.op_type == "Transpose" and kernel.ndim == 4:
                    _convolution(node, kernel)
