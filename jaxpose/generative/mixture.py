"""From a picture's features to a score for each pose (Fenzi & Ostermann, section 3.3), all in log space.

Unless `Settings.printed` is set, this departs from the paper as follows.
- Eq. 10 weighs a regressor by the distance u and multiplies the error by the covariance R, so worse matches weigh more.
  Here the error is divided by a shrunk R, and the weight evens out the number of tracks over poses.
- G(pose, beta) is 1 over the whole range of a track, so that the training angles themselves are not favoured.
- Eq. 9 takes each feature's best cluster. Here its candidates are summed, which keeps the score smooth.
- Eq. 12 adds probabilities. Here each feature's are normalised over pose, mixed with clutter, and multiplied.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxpose.generative import graph
from jaxpose.generative.keypoints import Keypoints
from jaxpose.generative.model import GenerativeModel
from jaxpose.generative.regression import Track, arc, take
from jaxpose.generative.settings import Settings
from jaxpose.generative.space import embed
from jaxpose.geometry import circle
from jaxpose.geometry.space import Score
from jaxpose.records.errors import InputError

# The affinity matrix has the square of this many entries: 100 MB.
MAX_CANDIDATES = 5000
# Stands for the log of zero, and keeps sums and gradients finite.
IMPOSSIBLE = -1e9
# Keeps the variance above zero for a picture that the model has seen.
SMALLEST_ERROR = 1e-2


class Component(NamedTuple):
    """One term of Eq. 10: a feature against a track, reduced to what does not depend on the pose.

    With g the track's kernels at a pose, the weighted squared error is constant - 2 g.linear + g.quadratic.g.
    """

    log_weight: Float[Array, "*terms"]
    angles_deg: Float[Array, "n *terms"]
    constant: Float[Array, "*terms"]
    linear: Float[Array, "n *terms"]
    quadratic: Float[Array, "n n *terms"]


class Candidates(NamedTuple):
    """The k nearest clusters of each of m features."""

    clusters: Int[Array, "m k"]
    distances: Float[Array, "m k"]
    # Eq. 11.
    log_probability: Float[Array, "m k"]
    converged: Bool[Array, ""]


class Mixture(NamedTuple):
    """A picture matched to a model."""

    valid: Bool[Array, " m"]
    candidates: Candidates
    # The terms have the shape (tracks in a cluster, k, m). Short axes come first, which vectorises best.
    components: Component


def find_candidates(model: GenerativeModel, keypoints: Keypoints, settings: Settings) -> Candidates:
    """Nearest clusters, weighed by graph matching (Eq. 5 to 7, and 11). The keypoints are in the model's space."""
    (points, locations, valid), (_, representatives, model_locations) = keypoints, map(jnp.asarray, model.clusters)
    count = min(settings.candidates_per_feature, len(representatives))
    if len(points) * count > MAX_CANDIDATES:
        raise InputError(
            f"{len(points):,} features with {count} candidates each are more than the {MAX_CANDIDATES:,} candidates "
            f"that one picture may have. Keep the strongest {MAX_CANDIDATES // count:,} features."
        )
    clusters = graph.nearest(points, representatives, count)
    distances = jnp.sqrt(jnp.sum((points[:, None] - representatives[clusters]) ** 2, axis=2) + graph.TINY)
    scores, converged = jnp.ones(clusters.size), jnp.array(True)
    if settings.geometry:
        matrix = graph.affinity(
            jnp.repeat(locations, count, axis=0),
            model_locations[clusters.ravel()],
            distances.ravel(),
            jnp.repeat(valid, count),
            tau1_deg=settings.tau1_deg,
            tau2=settings.tau2,
        )
        scores, _, converged = graph.principal_eigenvector(matrix)
    return Candidates(clusters, distances, graph.match_log_probability(scores.reshape(clusters.shape)), converged)


def component(
    point: Float[Array, " d"], track: Track, log_weight: Float[Array, ""], scale: Float[Array, ""], settings: Settings
) -> Component:
    """Expand the error of one track's prediction for one feature. `scale` divides it."""
    offset, metric = point - track.mean, track.variance**settings.power_of_r / scale
    if settings.printed:
        kernels = circle.kernel(track.angles_deg[:, None], track.angles_deg[None, :], settings.width_deg)
        # Eq. 2 gives the training descriptors back. Padding gives the prediction at the last angle.
        seen = jnp.dot(kernels, track.weights, precision="highest") + settings.ridge * track.weights
        log_weight = jnp.log(jnp.min(jnp.sum((offset[None] - seen) ** 2, axis=1)) + graph.TINY) / 2
    weighted = track.weights * metric[None]
    return Component(
        log_weight,
        track.angles_deg,
        jnp.sum(metric * offset**2),
        jnp.sum(weighted * offset[None], axis=1),
        jnp.sum(weighted[:, None] * track.weights[None], axis=2),
    )


def match(model: GenerativeModel, keypoints: Keypoints, settings: Settings) -> Mixture:
    """All the work on one picture that does not depend on the pose. Pure.

    Args:
        model: From `fit`.
        keypoints: Descriptors of shape (m, d), locations of shape (m, 2), and a mask of shape (m,).
        settings: Those of the fit. `m` times `candidates` may be at most 5,000.

    Returns:
        Each feature's candidates and their terms of Eq. 10, for `objective`.
    """
    valid = jnp.asarray(keypoints.valid, bool)
    descriptors, locations = (jnp.where(valid[:, None], array, 0).astype(float) for array in keypoints[:2])
    points = embed(model.space, descriptors, locations)
    candidates = find_candidates(model, Keypoints(points, locations, valid), settings)
    typical = jnp.sum(candidates.distances[:, 0] ** 2, where=valid) / jnp.maximum(jnp.sum(valid), 1)
    scale = settings.voting.bandwidth * jnp.where(settings.printed, 1, typical + SMALLEST_ERROR)

    members = jnp.asarray(model.clusters.members)[candidates.clusters].T
    tracks = take(model.regressors, jnp.maximum(members, 0), settings.track_views)
    expand = jax.vmap(lambda point, track, weight: component(point, track, weight, scale, settings), out_axes=-1)
    for _ in ("candidates", "members"):
        expand = jax.vmap(expand, (None, 0, 0), out_axes=Component(0, 1, 0, 1, 2))  # type: ignore[arg-type]
    terms = expand(points, tracks, jnp.asarray(model.track_log_weights)[members])
    log_weight = jnp.where(members >= 0, terms.log_weight, IMPOSSIBLE)
    if settings.printed:
        log_weight = jax.nn.log_softmax(log_weight, axis=0)
    return Mixture(valid, candidates, terms._replace(log_weight=log_weight))


def log_terms(mixture: Mixture, azimuth_deg: ArrayLike, settings: Settings) -> Float[Array, "tracks k m"]:
    """Eq. 8 at one pose, before its sums: each term of Eq. 10, times the probability of its candidate."""
    terms = mixture.components
    kernels = [circle.kernel(azimuth_deg, angles_deg, settings.width_deg) for angles_deg in terms.angles_deg]
    # Unrolled over a track's few views, this is one elementwise loop.
    error = terms.constant
    for kernel, linear, row in zip(kernels, terms.linear, terms.quadratic, strict=True):
        error += kernel * (sum(entry * other for entry, other in zip(row, kernels, strict=True)) - 2 * linear)
    if settings.printed:
        consistency = jnp.log(functools.reduce(jnp.maximum, kernels) + graph.TINY)
    else:
        centre_deg, half_deg = arc(terms.angles_deg[0], terms.angles_deg[-1])
        turn_deg = azimuth_deg - centre_deg
        # `circle.distance` without its remainders, which do not vectorise.
        outside_deg = jnp.maximum(jnp.abs(turn_deg - 360 * jnp.round(turn_deg / 360)) - half_deg, 0)
        consistency = -((outside_deg / settings.voting.reach_deg) ** 2) / 2
    return terms.log_weight - error / 2 + consistency + mixture.candidates.log_probability.T[None]


def _feature_log_likelihoods(mixture: Mixture, azimuth_deg: ArrayLike, settings: Settings) -> Float[Array, " m"]:
    terms = log_terms(mixture, azimuth_deg, settings)
    if settings.printed:
        # Eq. 9: each feature takes its best cluster.
        return jnp.max(jax.nn.logsumexp(terms, axis=0), axis=0)
    return jax.nn.logsumexp(terms, axis=(0, 1))


def _on_grid(mixture: Mixture, settings: Settings) -> tuple[Float[Array, "grid m"], Float[Array, " m"]]:
    """Each feature's log likelihood round the circle, and the log of its mean."""
    at = functools.partial(_feature_log_likelihoods, mixture, settings=settings)
    # On a CPU, one angle at a time stays in the cache.
    batch = None if jax.default_backend() == "cpu" else settings.grid_size
    logs = jax.lax.map(at, circle.bin_centres(settings.grid_size), batch_size=batch)
    return logs, jax.nn.logsumexp(logs, axis=0) - jnp.log(len(logs))


def _pool(logs: Float[Array, " m"], log_means: Float[Array, " m"], valid: Array, settings: Settings) -> Array:
    """Eq. 12, from each feature's log likelihood at one pose. With no valid feature it is constant."""
    if settings.printed:
        return jnp.where(jnp.any(valid), jax.nn.logsumexp(jnp.where(valid, logs, IMPOSSIBLE)), 0)
    # On the grid, a likelihood is at most `grid_size` times its mean. The cap guards the angles between.
    ratios = jnp.exp(jnp.minimum(logs - log_means, jnp.log(10.0 * settings.grid_size)))
    return jnp.sum(jnp.log((ratios + settings.voting.clutter) / (1 + settings.voting.clutter)), where=valid)


def objective(mixture: Mixture, settings: Settings) -> Score:
    """The log of Eq. 12 for one picture. Pure.

    Args:
        mixture: From `match`.
        settings: The same as for `match`.

    Returns:
        A differentiable function from one azimuth in degrees to a score. Give it to `circle.maximise`.
    """
    _, log_means = _on_grid(mixture, settings)
    return lambda angle: _pool(_feature_log_likelihoods(mixture, angle, settings), log_means, mixture.valid, settings)


def sampled_objective(mixture: Mixture, settings: Settings) -> Float[Array, " grid"]:
    """`objective` at `circle.bin_centres(settings.grid_size)`, in one pass."""
    logs, log_means = _on_grid(mixture, settings)
    return jax.vmap(lambda row: _pool(row, log_means, mixture.valid, settings))(logs)
