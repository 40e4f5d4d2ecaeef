"""One ONNX file, from crops to answers. It is converted from the model's own pure functions. See docs/export.md."""

import functools
import importlib.util
import json
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax.extend.core import jaxpr_as_fun
from jaxtyping import Array

from jaxpose.data import crops
from jaxpose.geometry.framing import MAX_ELONGATION
from jaxpose.inference import answers, export_rules
from jaxpose.inference.predictor import Predictor
from jaxpose.methods.parts import Evidence, Head, Params
from jaxpose.records.card import Backbone
from jaxpose.records.errors import InputError
from jaxpose.runtime import backbones
from jaxpose.runtime.outputs import replacing
from jaxpose.runtime.progress import progress

if TYPE_CHECKING:
    from onnx import ModelProto

METHODS = ("vit", "cnn")
OPSET = 21
# The facts of a model's card that travel with the file.
FACTS = ("category", "angles", "about", "terms", "sources", "backbone")


def check(method: str) -> None:
    """Refuse, before any work, what cannot be exported."""
    if method not in METHODS:
        raise InputError(
            f"A model of method {method} cannot be exported. Fit one with `method=vit`, the default, or `method=cnn`."
        )
    if missing := [name for name in ("jax2onnx", "onnxruntime") if importlib.util.find_spec(name) is None]:
        raise InputError(
            f"Exporting needs {' and '.join(missing)}. Install jaxpose's extra named export: in a clone of the "
            'repository, run pip install ".[export]".'
        )


def write(predictor: Predictor, info: Mapping[str, Any], path: Path, *, int8: bool = False) -> None:
    check(predictor.method.name)
    framing = predictor.framing(1, 1)
    facts = {
        **framing._asdict(),
        "max_elongation": MAX_ELONGATION,
        "grey": crops.OUTSIDE,
        "symmetry": predictor.symmetry,
        "precision": "int8" if int8 else "float32",
        "jaxpose_version": version("jaxpose"),
    } | {name: info[name] for name in FACTS}
    with replacing(path) as draft, progress("Converting", None):
        params = _in_float32(predictor, Backbone(**info["backbone"]), path)
        model = _convert(predictor, params, int8=int8)
        for name, fact in facts.items():
            model.metadata_props.add(key=name, value=json.dumps(fact, ensure_ascii=False))
        draft.write_bytes(model.SerializeToString())


def _in_float32(predictor: Predictor, backbone: Backbone, path: Path) -> Params:
    """Kernels that were rounded to bfloat16 are read again, so that the file is the same whichever machine wrote it."""
    method, params = predictor.method.replace(dtype="float32"), predictor.params
    if any(leaf.dtype != np.float32 for leaf in jax.tree.leaves(params.backbone)):
        exact = method.replace(backbone=backbones.find(backbone, path))
        params = params._replace(backbone=exact.encoder.load_backbone()[0])
    return method.encoder.settle(params)


def _outputs(head: Head) -> list[str]:
    _, elevation, roll = head.learned
    optional = {"elevation": elevation, "roll": roll, "rotation_confidence": elevation and roll}
    return ["azimuth", "confidence", "density", "runner_up", "runner_up_mass", *filter(optional.get, optional)]


def _convert(predictor: Predictor, params: Params, *, int8: bool) -> "ModelProto":
    import jax2onnx
    import onnx_ir
    from onnx_ir.passes import common as passes

    from jaxpose.inference import export_int8

    method, framing = predictor.method.replace(dtype="float32"), predictor.framing(1, 1)
    names = _outputs(method.head)
    read = export_rules.respelled(functools.partial(method.read, params))

    @export_rules.respelled
    def answer(evidence: Evidence) -> list[Array]:
        found = answers.answer(method.head, predictor.calibration, evidence)
        return [getattr(found, name) for name in names]

    # The network takes the whole batch. The maximiser takes a crop at a time, since jax2onnx needs its shapes fixed.
    batch = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("batch"), framing.height, framing.width, 3), np.uint8)
    # jax2onnx replaces much of jax.numpy while it traces. Tracing first keeps that out of the kernels and their caches.
    traced = jaxpr_as_fun(jax.make_jaxpr(lambda batch: jax.lax.map(answer, jax.vmap(read)(batch)))(batch))
    model = jax2onnx.to_onnx(
        traced, [batch], model_name="jaxpose", opset=OPSET, return_mode="ir", input_names=["crop"], output_names=names
    )
    for node in model.graph:
        # A dense layer over a batch. Runtimes prepare the kernel of a MatMul ahead, and not that of an Einsum.
        if node.op_type == "Einsum" and node.attributes["equation"].value == "abc,cd->abd":
            node.op_type = "MatMul"
            node.attributes.clear()
    for output in model.graph.outputs:
        output.shape = onnx_ir.Shape(["batch", *output.shape[1:]])
    if int8:
        export_int8.quantise(model.graph, {leaf.shape for leaf in jax.tree.leaves(params.backbone)})
    # ONNX Runtime prints a warning for each unused constant, and only the main graph's are removed.
    passes.LiftSubgraphInitializersToMainGraphPass()(model)
    passes.DeduplicateInitializersPass()(model)
    passes.RemoveUnusedNodesPass()(model)
    return onnx_ir.to_proto(model)
