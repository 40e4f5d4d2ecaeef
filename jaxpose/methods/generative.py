"""Fenzi & Ostermann's generative model, on SIFT features or on DINOv2 patch tokens."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PyTree
from pydantic import Field

from jaxpose import generative
from jaxpose.features import novelty
from jaxpose.features.pca import Pca, fit_pca, project
from jaxpose.generative import GenerativeModel, Keypoints
from jaxpose.generative.keypoints import grid_locations, to_isotropic
from jaxpose.generative.mixture import MAX_CANDIDATES, sampled_objective
from jaxpose.generative.model import restore
from jaxpose.geometry.framing import Framing
from jaxpose.heads import circular
from jaxpose.methods.parts import (
    Choice,
    Data,
    Encoder,
    FeatureRows,
    Head,
    Learner,
    Method,
    Params,
    Prior,
    Settings,
    require,
)
from jaxpose.methods.patches import PATCH, Patches, load_dinov2
from jaxpose.records.card import Backbone
from jaxpose.records.errors import InputError
from jaxpose.records.labels import Labels
from jaxpose.runtime.progress import note

PCA_CROPS = 128
# A few nearly blank pictures are no reason for a warning.
UNCONVERGED_SHARE = 0.05


@dataclass(frozen=True, kw_only=True)
class LocalFeatures(Encoder):
    descriptors: Literal["sift", "vit"] = "sift"
    backbone: str = Patches.backbone
    # Whether all views show one object. The data decide it, and the settings that are None follow.
    single: bool = False
    # For SIFT, a crop keeps its shape and has about this many pixels squared.
    size: Annotated[int, Field(ge=64, le=1024)] = 180
    # SIFT features at detected keypoints, and features on a grid.
    keypoints: Annotated[int, Field(ge=0, le=MAX_CANDIDATES)] | None = None
    grid: Annotated[int, Field(ge=0, le=MAX_CANDIDATES)] | None = None
    # Oriented SIFT as OpenCV gives it, in place of upright RootSIFT.
    plain_sift: bool = False
    # Whether SIFT's locations keep the crop's shape, in place of being shares of it.
    isotropic: bool = False
    # Descriptors are whitened in this many dimensions and given unit length. 0 leaves them as they are.
    dimensions: Annotated[int, Field(ge=0, le=128)] | None = None

    def __post_init__(self) -> None:
        require(self.descriptors == "vit" or self.backbone == Patches.backbone, "a backbone needs features=vit")
        require(self.descriptors == "sift" or not self.isotropic, "isotropic needs features=sift")
        require(sum(self.counts) >= 16, "keypoints and grid must add up to 16 or more")

    @property
    def counts(self) -> tuple[int, int]:
        """Of detected and of evenly spread features. Corners pin one object's angle; a grid helps across a class."""
        if self.descriptors == "vit":
            return 0, self.grid or 160
        keypoints, grid = (320, 0) if self.single else (96, 192)
        return keypoints if self.keypoints is None else self.keypoints, grid if self.grid is None else self.grid

    def adapt(self, method: Method, data: Data) -> Settings:
        return {"single": data.instances == 1, "aspect": self.aspect or round(_limit(data.aspect**0.5), 2)}

    def load_backbone(self) -> tuple[PyTree, Backbone | None]:
        return (None, None) if self.descriptors == "sift" else load_dinov2(self.backbone)

    def framing(self, box_width: float, box_height: float) -> Framing:
        if self.descriptors == "sift":
            stretch = math.sqrt(_limit(box_width / max(box_height, 1e-6)))
            return Framing(round(self.size * stretch), round(self.size / stretch), self.context)
        rows = round(math.sqrt(self.counts[1] / (self.aspect or 1)))
        return Framing(PATCH * (self.counts[1] // rows), PATCH * rows, self.context)

    def prepare(self, crop: np.ndarray) -> Keypoints | np.ndarray:
        if self.descriptors == "vit":
            return crop
        found = generative.sift(crop, detected=self.counts[0], grid=self.counts[1], plain=self.plain_sift)
        return found._replace(locations=to_isotropic(found.locations, *crop.shape[1::-1])) if self.isotropic else found

    def fit(self, params: Params, draw: Callable[[int], PyTree], key: Array) -> Pca | None:
        usual = 128 if self.descriptors == "vit" else 0 if self.single else 48
        if not (dimensions := usual if self.dimensions is None else self.dimensions):
            return None
        found = jax.device_get(_each(self.features, params, draw(PCA_CROPS)))
        # Repeats keep the shape. With no keypoints at all, the learner refuses the data.
        points = np.resize(found.descriptors[found.valid], (found.valid.size, found.descriptors.shape[-1]))
        pca = jax.device_get(fit_pca(points, min(dimensions, points.shape[1])))
        variances = np.var((points - pca.mean) @ pca.axes, axis=0)
        return Pca(pca.mean, pca.axes / np.sqrt(variances + 1e-3 * variances.mean() + 1e-12))

    def restore(self, arrays: Any) -> Pca | None:
        return arrays and Pca(**arrays)

    def features(self, params: Params, inputs: Any) -> Keypoints:
        if self.descriptors == "vit":
            rows, columns, width = (tokens := params.backbone(inputs)).shape
            locations = jnp.asarray(grid_locations(columns, rows))
            inputs = Keypoints(tokens.reshape(-1, width), locations, jnp.ones(rows * columns, bool))
        if params.encoder is None:
            return inputs
        white = project(params.encoder, jnp.asarray(inputs.descriptors))
        return inputs._replace(descriptors=white / jnp.sqrt(jnp.sum(white**2, axis=1, keepdims=True) + 1e-12))

    def encode(self, params: Params, inputs: PyTree) -> tuple[Keypoints, Array]:
        found = self.features(params, inputs)
        descriptors = jnp.asarray(found.descriptors, float) * found.valid[:, None]
        # The mean of whitened descriptors is near zero for any picture, and their spread is not.
        return found, novelty.sketch(jnp.dot(descriptors.T, descriptors, precision="highest").ravel())[None]

    def stored(self, features: Keypoints) -> Keypoints:
        return features._replace(descriptors=features.descriptors.astype(jnp.float16))


@dataclass(frozen=True, kw_only=True)
class Generative(Head, generative.Settings):
    def adapt(self, method: Method, data: Data) -> Settings:
        if not data.instances:
            raise InputError(
                "Method generative follows features through the views of each object, and these data name no objects. "
                "Add an `instance` column (or instances= in Python), or choose another method."
            )
        encoder = cast(LocalFeatures, method.encoder)
        candidates = sum(encoder.counts) * self.candidates_per_feature
        require(candidates <= MAX_CANDIDATES, f"(keypoints + grid) x candidates must be at most {MAX_CANDIDATES}")
        # Patch tokens say much of an object's colour and make, which only a class can teach to ignore.
        usual = 48 if encoder.descriptors == "vit" and data.instances > 1 else 0
        return {"discriminants": usual if self.discriminants is None else self.discriminants}

    def learner(self, params: Params, features: FeatureRows, prior: Prior | None = None) -> Learner:
        return _GenerativeLearner(self, params, features)

    def restore(self, arrays: Any) -> GenerativeModel:
        return restore(arrays)

    def outputs(self, head: GenerativeModel, features: Keypoints) -> Array:
        return self.series(head, features)[0]

    def series(self, head: GenerativeModel, features: Keypoints) -> tuple[Array, Array]:
        """The Fourier series through the sampled objective, which is cheap to climb, and whether matching converged."""
        mixture = generative.match(head, features, self)
        samples = sampled_objective(mixture, self)
        spectrum = jnp.fft.rfft(samples)[1:] * 2 / len(samples)
        return jnp.concatenate([spectrum.real, -spectrum.imag]), mixture.candidates.converged

    def score(self, outputs: Array, azimuth_deg: ArrayLike) -> Array:
        return circular.score(outputs, jnp.asarray(azimuth_deg, float) * self.symmetry)

    def explain(self, head: GenerativeModel, features: Keypoints, prior: ArrayLike | None) -> generative.Estimate:
        """Its angles, and the prior's bins, are times `symmetry`."""
        return generative.estimate(head, features, self, prior)


def _limit(aspect: float) -> float:
    return min(max(aspect, 0.25), 4.0)


@functools.partial(jax.jit, static_argnums=0)
def _each(function: Callable[[PyTree, PyTree], PyTree], params: PyTree, items: PyTree) -> PyTree:
    return jax.lax.map(functools.partial(function, params), items)


@dataclass(frozen=True)
class _GenerativeLearner(Learner):
    head: Generative
    params: Params
    features: FeatureRows

    def fit(self, train: Labels, choices: Sequence[Choice]) -> Params:
        # A copy with no instance is a sequence of its own.
        sequence = np.where(train.sequence >= 0, train.sequence, -1 - train.rows)
        phase_deg = train.azimuth_deg * self.head.symmetry % 360
        return self.params._replace(head=generative.fit(self.features.take(train.rows), phase_deg, sequence, self.head))

    def held_out(self, train: Labels, query_rows: np.ndarray, strength: float) -> tuple[np.ndarray, np.ndarray]:
        fitted = self.fit(train, ()).head
        outputs, converged = jax.device_get(_each(self.head.series, fitted, self.features.take(query_rows)))
        if (missed := np.count_nonzero(~converged)) > UNCONVERGED_SHARE * len(converged):
            note(
                f"Graph matching did not converge on {missed} of {len(converged)} held-out pictures, so their matches "
                "are approximate. More features, or a larger `tau1_deg` or `tau2`, connect the graph better.",
                problem=True,
            )
        return outputs, np.zeros_like(outputs)
