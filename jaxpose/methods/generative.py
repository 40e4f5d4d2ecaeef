"""Fenzi & Ostermann's generative model, on SIFT features or on DINOv2 patch tokens."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PyTree

from jaxpose import generative
from jaxpose.features.pca import Pca, fit_pca, project
from jaxpose.generative import Keypoints
from jaxpose.generative.keypoints import grid_locations
from jaxpose.generative.mixture import sampled_objective
from jaxpose.generative.model import restore
from jaxpose.heads import circular
from jaxpose.methods.base import FeatureRows, Labels, Learner, Method, Params
from jaxpose.records.errors import InputError

MAX_ASPECT = 4.0
# The affinity matrix has the square of this many entries.
MAX_CANDIDATES = 5000
PCA_CROPS = 128
BACKBONE = "facebook/dinov2-small"


@dataclass(frozen=True, kw_only=True)
class Generative(Method, generative.Settings):
    name = "generative"
    # A crop's temporaries fill a CPU's cache, so batches only slow it down.
    heavy = True
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper": {
            "printed": True,
            "variance": "diagonal",
            "shrinkage": 0.01,
            "location_weight": 0.0,
            "plain_sift": True,
            "keypoints": 256,
            "grid": 0,
            "dimensions": 0,
            "max_tracks": 60_000,
            "mirror": "off",
        }
    }
    # The name `features` is taken by the function.
    aliases: ClassVar[Mapping[str, str]] = {"features": "descriptors"}

    descriptors: Literal["sift", "vit"] = "sift"
    backbone: str = BACKBONE
    # For SIFT, a crop keeps its shape and has about this many pixels squared.
    size: int = 180
    # SIFT features at detected keypoints, and features on a grid. None suits an instance or a class.
    keypoints: int | None = None
    grid: int | None = None
    # Oriented SIFT as OpenCV gives it, in place of upright RootSIFT.
    plain_sift: bool = False
    # Descriptors are whitened in this many dimensions and given unit length. 0 leaves them as they are.
    dimensions: int | None = None
    # For patch tokens, the crop's width over its height. None follows the training boxes.
    aspect: float | None = None

    def __post_init__(self) -> None:
        Method.__post_init__(self)
        generative.Settings.__post_init__(self)
        self.require(self.descriptors == "vit" or self.backbone == BACKBONE, "a backbone needs features=vit")
        self.require(64 <= self.size <= 1024, "size must be from 64 to 1024")
        self.require(self.aspect is None or 1 / MAX_ASPECT <= self.aspect <= MAX_ASPECT, "aspect must be from 1/4 to 4")
        self.require(0 <= self._dimensions <= 128, "dimensions must be from 0 to 128")
        self.require(min(self._counts) >= 0 and sum(self._counts) >= 16, "keypoints and grid must add up to 16 or more")
        self.require(
            sum(self._counts) * self.candidates_per_feature <= MAX_CANDIDATES,
            f"(keypoints + grid) x candidates must be at most {MAX_CANDIDATES}",
        )

    @property
    def _counts(self) -> tuple[int, int]:
        """Of detected and of evenly spread features. Corners pin one object's angle; a grid helps across a class."""
        if self.descriptors == "vit":
            return 0, self.grid or 160
        keypoints, grid = (320, 0) if self.single else (96, 192)
        return keypoints if self.keypoints is None else self.keypoints, grid if self.grid is None else self.grid

    @property
    def _dimensions(self) -> int:
        usual = 128 if self.descriptors == "vit" else 0 if self.single else 48
        return usual if self.dimensions is None else self.dimensions

    def adapt(self, *, aspect: float, instances: int) -> Self:
        if not instances:
            raise InputError(
                "Method generative follows features through the views of each object, and these data name no objects. "
                "Add an `instance` column (or instances= in Python), or choose another method."
            )
        # Patch tokens say much of an object's colour and make, which only a class can teach to ignore.
        discriminants = 48 if self.descriptors == "vit" and instances > 1 else 0
        return dataclasses.replace(
            self,
            single=instances == 1,
            discriminants=discriminants if self.discriminants is None else self.discriminants,
            aspect=self.aspect or round(_limit(aspect**0.5), 2),
        )

    def load_backbone(self) -> tuple[PyTree, str]:
        if self.descriptors == "sift":
            return None, ""
        from jaxpose.methods.vit import load_dinov2

        return load_dinov2(self.backbone)

    def crop_size(self, box_width: float, box_height: float) -> tuple[int, int]:
        if self.descriptors == "sift":
            stretch = math.sqrt(_limit(box_width / max(box_height, 1e-6)))
            return round(self.size * stretch), round(self.size / stretch)
        from jaxpose.methods.vit import PATCH

        rows = round(math.sqrt(self._counts[1] / (self.aspect or 1)))
        return PATCH * (self._counts[1] // rows), PATCH * rows

    def prepare(self, crop: np.ndarray) -> Keypoints | np.ndarray:
        if self.descriptors == "vit":
            return crop
        detected, grid = self._counts
        return generative.sift(crop, detected=detected, grid=grid, plain=self.plain_sift)

    def fit_encoder(self, backbone: PyTree, draw: Callable[[int], PyTree], key: Array) -> Pca | None:
        if not self._dimensions:
            return None
        found = jax.device_get(_describe_all(self, Params(backbone), draw(PCA_CROPS)))
        # Repeats keep the shape. With no keypoints at all, the learner refuses the data.
        points = np.resize(found.descriptors[found.valid], (found.valid.size, found.descriptors.shape[-1]))
        pca = jax.device_get(fit_pca(points, min(self._dimensions, points.shape[1])))
        variances = np.var((points - pca.mean) @ pca.axes, axis=0)
        return Pca(pca.mean, pca.axes / np.sqrt(variances + 1e-3 * variances.mean() + 1e-12))

    def features(self, params: Params, inputs: Any) -> Keypoints:
        if self.descriptors == "vit":
            rows, columns, width = (tokens := params.backbone(inputs)).shape
            locations = jnp.asarray(grid_locations(columns, rows))
            inputs = Keypoints(tokens.reshape(-1, width), locations, jnp.ones(rows * columns, bool))
        if params.encoder is None:
            return inputs
        white = project(params.encoder, jnp.asarray(inputs.descriptors))
        return inputs._replace(descriptors=white / jnp.sqrt(jnp.sum(white**2, axis=1, keepdims=True) + 1e-12))

    def stored(self, features: Keypoints) -> Keypoints:
        return features._replace(descriptors=features.descriptors.astype(jnp.float16))

    def learner(self, params: Params, features: FeatureRows, key: Array) -> Learner:
        return _GenerativeLearner(self, features)

    def evidence(self, params: Params, features: Keypoints) -> Array:
        """The Fourier series through the sampled objective, which is far cheaper to keep and to climb."""
        samples = sampled_objective(generative.match(params.head, features, self), self)
        spectrum = jnp.fft.rfft(samples)[1:] * 2 / len(samples)
        return jnp.concatenate([spectrum.real, -spectrum.imag])

    def score_evidence(self, evidence: Array, azimuth_deg: Array) -> Array:
        return circular.score(evidence, azimuth_deg)

    def restore(self, arrays: Mapping[str, Any]) -> Params:
        return Params(encoder=Pca(**arrays["encoder"]) if "encoder" in arrays else None, head=restore(arrays["head"]))

    def explain(self, params: Params, inputs: PyTree, prior: ArrayLike | None = None) -> generative.Estimate:
        """The pose of one crop with the matching behind it. `prior` is as for `generative.estimate`.

        Angles, and the prior's bins, are times `symmetry`.
        """
        return generative.estimate(params.head, self.features(params, inputs), self, prior)


def _limit(aspect: float) -> float:
    return min(max(aspect, 1 / MAX_ASPECT), MAX_ASPECT)


@functools.partial(jax.jit, static_argnums=0)
def _describe_all(method: Generative, params: Params, inputs: PyTree) -> Keypoints:
    return jax.lax.map(functools.partial(method.features, params), inputs)


@functools.partial(jax.jit, static_argnums=0)
def _evidence_of_all(method: Generative, params: Params, features: Keypoints) -> Array:
    return jax.lax.map(functools.partial(method.evidence, params), features)


@dataclass(frozen=True)
class _GenerativeLearner(Learner):
    method: Generative
    features: FeatureRows

    def fit(self, train: Labels, strength: float) -> generative.GenerativeModel:
        # A view with no instance is a sequence of its own.
        sequence = np.where(train.sequence >= 0, train.sequence, -1 - train.rows)
        return generative.fit(self.features.take(train.rows), train.azimuth_deg, sequence, self.method)

    def held_out(self, train: Labels, query_rows: np.ndarray, strength: float) -> Array:
        return _evidence_of_all(self.method, Params(head=self.fit(train, strength)), self.features.take(query_rows))
