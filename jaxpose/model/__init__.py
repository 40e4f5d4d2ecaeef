"""Fitting, prediction, evaluation and the model file."""

from jaxpose.model.fitted import Model, describe, load
from jaxpose.model.fitting import fit

__all__ = ["Model", "describe", "fit", "load"]
