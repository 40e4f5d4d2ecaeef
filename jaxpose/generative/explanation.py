"""The answer of Eq. 9 and 12: the best pose, and the matching that goes with it."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from jaxpose.generative.keypoints import Keypoints
from jaxpose.generative.mixture import log_terms, match, objective
from jaxpose.generative.model import GenerativeModel
from jaxpose.generative.settings import Settings
from jaxpose.geometry import circle


class Matching(NamedTuple):
    """At one pose, the cluster that best explains each feature."""

    azimuth_deg: Float[Array, ""]
    score: Float[Array, ""]
    clusters: Int[Array, " m"]
    model_locations: Float[Array, "m 2"]
    # The log of Eq. 8 for that cluster. Padding has minus infinity.
    log_support: Float[Array, " m"]


class Estimate(NamedTuple):
    query_locations: Float[Array, "m 2"]
    best: Matching
    # At the best rival pose, usually the flipped view.
    runner_up: Matching


@partial(jax.jit, static_argnames="settings")
def estimate(
    model: GenerativeModel, keypoints: Keypoints, settings: Settings, prior: Float[ArrayLike, " bins"] | None = None
) -> Estimate:
    """Maximise the objective for one picture.

    `prior` holds the probabilities of equal bins centred on 0, such as a classifier's front, left, back and right.
    A bin with probability 0 is never answered.
    """
    mixture = match(model, keypoints, settings)
    likelihood = objective(mixture, settings)
    log_prior = jnp.zeros(1) if prior is None else jnp.log(jnp.asarray(prior, float))

    def score(azimuth_deg: Array) -> Array:
        return likelihood(azimuth_deg) + log_prior[circle.bin_index(azimuth_deg, len(log_prior))]

    def matching(azimuth_deg: Array) -> Matching:
        joint = jax.nn.logsumexp(log_terms(mixture, azimuth_deg, settings), axis=0)
        clusters = mixture.candidates.clusters[jnp.arange(joint.shape[1]), jnp.argmax(joint, axis=0)]
        support = jnp.where(mixture.valid, jnp.max(joint, axis=0), -jnp.inf)
        locations = jnp.asarray(model.clusters.locations)[clusters]
        return Matching(azimuth_deg, score(azimuth_deg), clusters, locations, support)

    return Estimate(jnp.asarray(keypoints.locations), *map(matching, circle.maximise(score)))
