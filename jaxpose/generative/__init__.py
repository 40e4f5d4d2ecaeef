"""Fenzi & Ostermann's method on plain arrays: feature regression, graph matching, and a mixture over poses."""

from jaxpose.generative.explanation import Estimate, Matching, estimate
from jaxpose.generative.graph import affinity, principal_eigenvector
from jaxpose.generative.keypoints import Keypoints, sift
from jaxpose.generative.mixture import Mixture, match, objective
from jaxpose.generative.model import GenerativeModel, fit
from jaxpose.generative.regression import Track, fit_track, predict
from jaxpose.generative.settings import Settings

__all__ = [
    "Estimate",
    "GenerativeModel",
    "Keypoints",
    "Matching",
    "Mixture",
    "Settings",
    "Track",
    "affinity",
    "estimate",
    "fit",
    "fit_track",
    "match",
    "objective",
    "predict",
    "principal_eigenvector",
    "sift",
]
