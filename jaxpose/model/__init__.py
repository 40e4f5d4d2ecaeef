"""Fitting, prediction, evaluation and the model file. Fitting is imported only by those who fit."""

from jaxpose.model.fitted import Model, describe, load

__all__ = ["Model", "describe", "load"]
