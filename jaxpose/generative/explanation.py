"""The answer of Eq. 9 and 12: the best pose, and the matching that goes with it."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxpose.generative.keypoints import Keypoints
from jaxpose.generative.mixture import log_terms, match, objective
from jaxpose.generative.model import GenerativeModel
from jaxpose.generative.settings import Settings
from jaxpose.geometry import circle
from jaxpose.records.errors import InputError


class Matching(NamedTuple):
    """At one pose, the cluster that best explains each feature."""

    azimuth_deg: Float[Array, ""]
    score: Float[Array, ""]
    clusters: Int[Array, " m"]
    model_locations: Float[Array, "m 2"]
    # The log of Eq. 8 for that cluster. Padding has minus infinity.
    log_support: Float[Array, " m"]


class Estimate(NamedTuple):
    """The answer for one picture. `report.matching.plot_matching` draws it."""

    query_locations: Float[Array, "m 2"]
    best: Matching
    # At the best rival pose, usually the flipped view.
    runner_up: Matching
    # False if the graph's eigenvector missed its tolerance, so that the candidates' weights are only approximate.
    converged: Bool[Array, ""]
    # The setting of that name, which says what the locations mean.
    isotropic: Bool[Array, ""]


def estimate(model: GenerativeModel, keypoints: Keypoints, settings: Settings, prior: Any = None) -> Estimate:
    """The best pose of one picture, and the matching behind it. Pure.

    Args:
        model: From `fit`.
        keypoints: Descriptors of shape (m, d), locations of shape (m, 2), and a mask of shape (m,).
        settings: Those of the fit. `m` times `candidates` may be at most 5,000.
        prior: The probabilities of equal bins centred on 0, such as a classifier's front, left, back and right. A bin
            with probability 0 is never answered. Negative values, or all zeros, are refused, or give NaN under `jit`.

    Returns:
        The `best` matching and the `runner_up`, each with its `azimuth_deg`, and whether graph matching `converged`.
    """
    prior = jnp.ones(1) if prior is None else jnp.asarray(prior, float)
    usable = jnp.all(jnp.isfinite(prior) & (prior >= 0)) & jnp.any(prior > 0)
    if prior.ndim != 1 or not (isinstance(usable, jax.core.Tracer) or usable):
        raise InputError(
            "`prior` must be one probability for each bin: finite, none negative, and not all zero. "
            "Pass logits or log-probabilities through `jax.nn.softmax` first."
        )
    return _estimate(model, keypoints, settings, jnp.log(prior), usable)


@partial(jax.jit, static_argnames="settings")
def _estimate(
    model: GenerativeModel, keypoints: Keypoints, settings: Settings, log_prior: Array, usable: Array
) -> Estimate:
    mixture = match(model, keypoints, settings)
    likelihood = objective(mixture, settings)

    def score(azimuth_deg: Array) -> Array:
        return likelihood(azimuth_deg) + log_prior[circle.bin_index(azimuth_deg, len(log_prior))]

    def matching(azimuth_deg: Array) -> Matching:
        joint = jax.nn.logsumexp(log_terms(mixture, azimuth_deg, settings), axis=0)
        clusters = mixture.candidates.clusters[jnp.arange(joint.shape[1]), jnp.argmax(joint, axis=0)]
        support = jnp.where(mixture.valid, jnp.max(joint, axis=0), -jnp.inf)
        locations = jnp.asarray(model.clusters.locations)[clusters]
        spoiled = jnp.where(usable, 0, jnp.nan)
        return Matching(azimuth_deg + spoiled, score(azimuth_deg) + spoiled, clusters, locations, support)

    best, runner_up = map(matching, circle.maximise(score))
    locations = jnp.asarray(keypoints.locations)
    return Estimate(locations, best, runner_up, mixture.candidates.converged, jnp.array(settings.isotropic))
