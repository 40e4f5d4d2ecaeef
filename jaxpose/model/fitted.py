"""A fitted model: prediction, the functional layer, saving and loading."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pydantic
from jaxtyping import Array, ArrayLike, PyTree

from jaxpose import methods
from jaxpose.data import box_rules, crops
from jaxpose.data.fingerprints import fingerprints
from jaxpose.data.sources import read_sources
from jaxpose.generative.keypoints import Keypoints
from jaxpose.inference import answers, export, prediction
from jaxpose.inference.answers import Answer, Calibration, Gaps, Memory
from jaxpose.inference.density import Density
from jaxpose.inference.predictor import Predictor
from jaxpose.inference.tracking import Tracker
from jaxpose.methods.parts import Evidence, Method, Params
from jaxpose.model import file
from jaxpose.records.card import Card
from jaxpose.records.errors import InputError
from jaxpose.records.predictions import Predictions, Row
from jaxpose.records.samples import Box, Sample
from jaxpose.report.notebook import model_html
from jaxpose.runtime import backbones, caches
from jaxpose.runtime.progress import note


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted model, from `fit` or `load`. Nothing changes it in place.

    `params` is a pytree with the parts `backbone`, `encoder` and `head`. The pure methods take it as an argument, so
    that `jit` does not compile the weights into the program, and `grad` can reach them.
    """

    method: Method
    params: Params
    calibration: Calibration
    # Hashes of the training pictures, by which `evaluate` notices an overlap.
    fingerprints: np.ndarray
    card: Card

    @property
    def category(self) -> str | None:
        """The kind of object that the model is for, or None."""
        return self.card.category

    @property
    def info(self) -> dict[str, Any]:
        """The card and the settings as plain data, as the model file holds them."""
        angles = list(itertools.compress(("azimuth", "elevation", "roll"), self.method.head.learned))
        return {
            "method": self.method.name,
            "angles": angles,
            **dataclasses.asdict(self.card),
            "settings": self.method.settings,
        }

    @functools.cached_property
    def predictor(self) -> Predictor:
        return Predictor(
            self.method,
            self.params,
            self.calibration,
            self.category,
            self.card.trained_on_boxes,
            self.card.any_category,
        )

    def __repr__(self) -> str:
        return f"Model(method={self.method.name!r}, category={self.category!r}, samples={self.card.samples})"

    def _repr_html_(self) -> str:
        return model_html(self.info)

    def save(self, path: str | Path) -> None:
        """Write one safetensors file. An interrupted write leaves the previous file whole."""
        learned = {"encoder": self.params.encoder, "head": self.params.head}
        tree = {**learned, "calibration": self.calibration, "fingerprints": self.fingerprints}
        file.write(Path(path).expanduser(), tree, self.info)

    def export(self, path: str | Path, *, int8: bool = False) -> None:
        """Write one ONNX file that runs without JAX. `int8` makes it smaller, at a small cost in accuracy."""
        export.write(self.predictor, self.info, Path(path).expanduser(), int8=int8)

    def seen(self, samples: Sequence[Sample]) -> int:
        """How many of the samples lie in pictures that the model was trained on."""
        return int(np.isin(fingerprints(samples), self.fingerprints).sum())

    def predict(self, images: Any, boxes: Any = None, **options: Any) -> Predictions:
        """Say which way each object faces.

        A picture that cannot be read gives a warning and a row of NaN, unless nothing could be read, which is an error.

        Args:
            images: One or many paths, Pillow images or RGB arrays. A path may also be a folder, a video or a table.
            boxes: For each picture, a box (x1, y1, x2, y2), several boxes, or None; or the path of a detector's output.
            **options: Those of `stream`, and a `convention` for the boxes.

        Returns:
            `Predictions`, whose arrays have an entry an object.

        >>> result = model.predict([image, image])
        >>> result.azimuth.shape, result.rotation.shape, result.density.shape
        ((2,), (2, 3, 3), (2, 360))
        """
        return prediction.predict(self.predictor, images, boxes, **options)

    def stream(self, samples: Iterable[Sample], **options: Any) -> Iterator[list[Row]]:
        """As `predict`, but lazily and in constant memory. It reads a few pictures ahead.

        Args:
            samples: What `predict` takes, or an iterator of it that may never end.
            **options: Any of those below.
            category: The name of the objects to find. By default it is the model's own, if that was trained on boxes.
            detect: Whether to find the objects in a picture that has no box, or to take it as one crop.
            threshold: The lowest score of a box to keep.
            tiles: Also search large pictures piece by piece, for small objects.
            primary: Keep only the main object of each picture.
            detect_every: In a video, search at least one frame in this many.
            smooth: In a video, whether to smooth each track. The default is true.
            camera: A calibration file, a matrix or (fx, fy, cx, cy). It adds the heading.
            views: 4 or 8. It adds the name of the view.

        Returns:
            An iterator with a list for each picture or frame, of records like those in `Predictions.objects`.

        >>> [len(rows) for rows in model.stream([image, image])]
        [1, 1]
        """
        return prediction.stream(self.predictor, samples, **options)

    def tracker(self, **options: Any) -> Tracker:
        """For live video: each `update(frame, boxes=None, ids=None)` answers for its own frame at once."""
        return Tracker(self.predictor, **options)

    def prepare(self, image: Any, box: Box | None = None) -> PyTree:
        """Cut one object from its picture, as the input of the pure methods. This itself is host work.

        Args:
            image: A path, a Pillow image or an RGB array.
            box: x1, y1, x2, y2 in pixels. By default it is the whole picture.

        Returns:
            The crop, as uint8 of shape (height, width, 3). Convert it to floats to differentiate by the pixels. A
            generative model on SIFT gives `generative.Keypoints` instead.

        >>> crop = model.prepare(image, (10, 10, 180, 120))
        >>> crop.dtype.name, crop.ndim
        ('uint8', 3)
        """
        (sample,) = read_sources(image, None if box is None else [box])
        _, open_picture = next(
            crops.pictures([sample], functools.partial(crops.scale_for_crops, self.predictor.framing))
        )
        picture = open_picture()
        box_rules.check(sample.box or picture.whole, (picture.width, picture.height))
        return self.predictor.crop(picture, sample.box or picture.whole).inputs

    def _read(self, params: Params, inputs: PyTree) -> Evidence:
        if isinstance(inputs, Keypoints):
            fits, given = np.ndim(inputs.valid) == 1, "the keypoints of several"
        else:
            width, height, *_ = self.predictor.framing(1.0, 1.0)
            shape = getattr(inputs, "shape", None)
            fits = shape == (height, width, 3)
            given = f"shape {shape} in place of {(height, width, 3)}" if shape else f"a {type(inputs).__name__}"
        if not fits:
            raise InputError(
                f"This function takes one crop as `model.prepare(image)` gives it, and got {given}. For a batch, stack "
                "the prepared crops and map over them, as in `jax.vmap(model.log_density, (None, 0, 0))`."
            )
        return self.method.read(params, inputs)

    def density(self, params: Params, inputs: PyTree) -> Density:
        """Run the network on one crop, and return its density over the viewpoints. Pure.

        The result is cheap to evaluate, so use it in a score that `jaxpose.refine` asks for many times.

        Args:
            params: `model.params`, or a changed copy.
            inputs: One crop, from `prepare`.

        >>> density = jax.jit(model.density)(model.params, model.prepare(image))
        >>> bool(density.log_azimuth(60.0) > density.log_azimuth(240.0))
        True
        """
        evidence = self._read(params, inputs)
        doubt = answers.doubt(self.method.head, self.calibration, evidence)
        return Density(self.method.head, evidence.outputs, doubt.sharpness, doubt.known)

    def log_density(self, params: Params, inputs: PyTree, azimuth_deg: ArrayLike) -> Array:
        """The log probability per degree of one crop's azimuth. Pure.

        Args:
            params: `model.params`, or a changed copy.
            inputs: One crop, from `prepare`. Use `jax.vmap` for a batch.
            azimuth_deg: An angle, or an array of any shape.

        Returns:
            An array of the angles' shape.

        >>> logs = jax.jit(model.log_density)(model.params, model.prepare(image), circle.GRID_DEG)
        >>> round(float(np.exp(logs).sum()), 2)
        1.0
        """
        return self.density(params, inputs).log_azimuth(azimuth_deg)

    def rotation_log_density(self, params: Params, inputs: PyTree, matrix: ArrayLike) -> Array:
        """The log density of one crop's rotation. Pure.

        It is relative to uniform rotations, so its exponential averages 1, and a flat one is 0. `log_density` is its
        marginal. The model must have learned all three angles.

        Args:
            params: `model.params`, or a changed copy.
            inputs: One crop, from `prepare`. Use `jax.vmap` for a batch.
            matrix: Rotations of shape (..., 3, 3), as `rotations.from_angles` gives them.

        Returns:
            An array of shape (...).

        >>> matrices = rotations.from_angles(np.array([60, 150, 240]), 15, 0)
        >>> jax.eval_shape(model.rotation_log_density, model.params, model.prepare(image), matrices).shape
        (3,)
        """
        return self.density(params, inputs).log_rotation(matrix)

    def answer(self, params: Params, inputs: PyTree) -> Answer:
        """What `predict` says of one crop. Pure, and the angles have implicit derivatives.

        The pure methods take a crop as it is, whereas `predict` looks again at an object that lies on its side.

        Args:
            params: `model.params`, or a changed copy.
            inputs: One crop, from `prepare`. Use `jax.vmap` for a batch.

        Returns:
            A named tuple of the scalars `azimuth`, `elevation`, `roll`, `confidence`, `rotation_confidence`,
            `runner_up` and `runner_up_mass`, and `density`, of shape (360,). They mean what they do in `Predictions`.

        >>> crops = np.stack([model.prepare(image)] * 4)
        >>> jax.eval_shape(jax.vmap(model.answer, (None, 0)), model.params, crops).density.shape
        (4, 360)
        """
        return answers.answer(self.method.head, self.calibration, self._read(params, inputs))


def describe(source: str | Path) -> dict[str, Any]:
    """What a model file says of itself. It needs no backbone."""
    return file.read(file.locate(source))[1]


def load(source: str | Path, *, backbone: str | Path | None = None, dtype: str | None = None) -> Model:
    """Open a model file or a ready model.

    Args:
        source: A path, or "any", "car" or "face".
        backbone: Where the same pretrained weights are now, if they have moved.
        dtype: Of the network's matrix products. "float32" makes its gradients exact.

    Returns:
        A `Model`.

    >>> jaxpose.load("any", dtype="float32").info["angles"]
    ['azimuth', 'elevation', 'roll']
    """
    path = file.locate(source)
    arrays, info = file.read(path)
    card, settings = pydantic.TypeAdapter(Card).validate_python(info), info["settings"]
    if dtype and "dtype" in settings:
        settings["dtype"] = dtype
    if backbone or card.backbone:
        moved = backbone and not (card.backbone and card.backbone.revision and backbone == card.backbone.id)
        settings["backbone"] = backbones.find(card.backbone, path) if card.backbone and not moved else backbone
    method = methods.configure(info["method"], settings)
    network, found = method.encoder.load_backbone()
    if card.backbone and found:
        if found.checksum != card.backbone.checksum:
            raise InputError(
                f"{path} was trained on other weights than those now at {settings['backbone']} (the backbone's "
                "checksum differs). Give the original ones with `backbone=FOLDER`, or fit the model again."
            )
        method, card = method.replace(backbone=found.id), dataclasses.replace(card, backbone=found)
    if card.terms:
        _state_terms_once(path.stem, card.terms)
    encoder, head = jax.device_put((arrays.get("encoder"), arrays["head"]))
    params = Params(network, method.encoder.restore(encoder), method.head.restore(head))
    memory, gaps = (arrays["calibration"].pop(name, None) for name in ("memory", "gaps"))
    calibration = Calibration(**arrays["calibration"], memory=memory and Memory(**memory), gaps=gaps and Gaps(**gaps))
    return Model(method, params, calibration, arrays["fingerprints"], card)


def _state_terms_once(name: str, terms: str) -> None:
    marker = caches.folder("terms-stated") / name
    if not marker.exists():
        note(f"The model {name}: {terms}", problem=True)
        try:
            marker.mkdir(parents=True)
        except OSError:
            return  # With no cache folder, the terms are stated every time.
