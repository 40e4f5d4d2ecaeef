"""Which way does an object face in a photograph?

Names are imported when first used, so that `jaxpose --help` does not wait for JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxpose import circle, generative, metrics
    from jaxpose.data.convention import Convention
    from jaxpose.data.inspection import inspect
    from jaxpose.data.samples import Sample
    from jaxpose.errors import InputError
    from jaxpose.evaluation import Evaluation
    from jaxpose.model import Model, fit, load
    from jaxpose.model.evaluation import evaluate
    from jaxpose.pipeline.tracking import smooth
    from jaxpose.predictions import Predictions
    from jaxpose.report import plots

__all__ = [
    "Convention",
    "Evaluation",
    "InputError",
    "Model",
    "Predictions",
    "Sample",
    "circle",
    "evaluate",
    "fit",
    "generative",
    "inspect",
    "load",
    "metrics",
    "plots",
    "smooth",
]

_MODULES = {"circle": "circle", "generative": "generative", "metrics": "metrics", "plots": "report.plots"}
_HOMES = {
    "Convention": "data.convention",
    "Evaluation": "evaluation",
    "InputError": "errors",
    "Model": "model",
    "Predictions": "predictions",
    "Sample": "data.samples",
    "evaluate": "model.evaluation",
    "fit": "model",
    "inspect": "data.inspection",
    "load": "model",
    "smooth": "pipeline.tracking",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"jaxpose.{_MODULES[name]}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"jaxpose.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'jaxpose' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
