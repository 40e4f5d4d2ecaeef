"""A fitted model: prediction, the functional layer, saving and loading."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pydantic
from jaxtyping import Array, ArrayLike, PyTree

from jaxpose import methods
from jaxpose.data import box_rules, crops
from jaxpose.data.fingerprints import fingerprints
from jaxpose.data.sources import read_sources
from jaxpose.geometry import circle
from jaxpose.inference import answers, prediction
from jaxpose.inference.answers import Answer, Calibration
from jaxpose.inference.predictor import Predictor
from jaxpose.methods.parts import Method, Params
from jaxpose.model import file
from jaxpose.records.card import Card
from jaxpose.records.errors import InputError
from jaxpose.records.predictions import Predictions, Row
from jaxpose.records.samples import Box, Sample
from jaxpose.report.notebook import model_html
from jaxpose.runtime import caches
from jaxpose.runtime.progress import note


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    method: Method
    params: Params
    calibration: Calibration
    # Hashes of the training pictures, by which `evaluate` notices an overlap.
    fingerprints: np.ndarray
    card: Card

    @property
    def category(self) -> str | None:
        return self.card.category

    @property
    def info(self) -> dict[str, Any]:
        return {"method": self.method.name, **dataclasses.asdict(self.card), "settings": self.method.settings}

    @functools.cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.method, self.params, self.calibration, self.category, self.card.trained_on_boxes)

    def __repr__(self) -> str:
        return f"Model(method={self.method.name!r}, category={self.category!r}, samples={self.card.samples})"

    def _repr_html_(self) -> str:
        return model_html(self.info)

    def save(self, path: str | Path) -> None:
        """Write one safetensors file. An interrupted write leaves the previous file whole."""
        learned = {"encoder": self.params.encoder, "head": self.params.head}
        tree = {**learned, "calibration": self.calibration, "fingerprints": self.fingerprints}
        file.write(Path(path).expanduser(), tree, self.info)

    def seen(self, samples: Sequence[Sample]) -> int:
        """How many of the samples lie in pictures that the model was trained on."""
        return int(np.isin(fingerprints(samples), self.fingerprints).sum())

    def predict(self, images: Any, boxes: Any = None, **options: Any) -> Predictions:
        """Angles for one or many paths, PIL images or arrays, or for folders, videos and tables.

        The options are those of `stream`. A picture that cannot be read gives a warning and a row of NaN, unless
        nothing could be read, which is an error.
        """
        return prediction.predict(self.predictor, images, boxes, **options)

    def stream(self, samples: Iterable[Sample], **options: Any) -> Iterator[list[Row]]:
        """The rows of each picture or video frame, lazily and in constant memory. See `prediction.stream`."""
        return prediction.stream(self.predictor, samples, **options)

    def prepare(self, image: Any, box: Box | None = None) -> PyTree:
        """The inputs of the pure functions, for one object. For the network methods they are the crop's pixels."""
        (sample,) = read_sources(image, None if box is None else [box])
        _, open_picture = next(
            crops.pictures([sample], functools.partial(crops.scale_for_crops, self.predictor.framing))
        )
        picture = open_picture()
        box_rules.check(sample.box or picture.whole, (picture.width, picture.height))
        return self.predictor.prepare(picture, sample.box or picture.whole)

    def log_density(self, params: Params, inputs: PyTree, azimuth_deg: ArrayLike) -> Array:
        """The log probability per degree of one crop, at an angle or an array of angles. Pure."""
        score = functools.partial(self.method.head.score, self.method.read(params, inputs))
        sharpness = jnp.asarray(self.calibration.sharpness)
        return sharpness * score(azimuth_deg) - circle.log_normaliser(sharpness * score(circle.GRID_DEG))

    def answer(self, params: Params, inputs: PyTree) -> Answer:
        """The azimuth, confidence, runner-up and density of one crop. Pure; the azimuth has an implicit derivative."""
        return answers.answer(self.method.head, self.calibration, self.method.read(params, inputs))


def describe(source: str | Path) -> dict[str, Any]:
    """What a model file says of itself. It needs no backbone."""
    return file.read(file.locate(source))[1]


def load(source: str | Path, *, backbone: str | Path | None = None) -> Model:
    """Open a model file or a ready model. `backbone` says where the same pretrained weights are now."""
    path = file.locate(source)
    arrays, facts = file.read(path)
    moved = {} if backbone is None else {"backbone": str(backbone)}
    method = methods.configure(facts.pop("method"), {**facts.pop("settings"), **moved})
    card, (network, found) = pydantic.TypeAdapter(Card).validate_python(facts), method.encoder.load_backbone()
    if card.backbone and found and found.checksum != card.backbone.checksum:
        raise InputError(
            f"{path} was trained on other weights than those now at {found.id} (the backbone's checksum differs). "
            "Give the original ones with `backbone=FOLDER`, or fit the model again."
        )
    if card.terms:
        _state_terms_once(path.stem, card.terms)
    encoder, head = jax.device_put((arrays.get("encoder"), arrays["head"]))
    params = Params(network, method.encoder.restore(encoder), method.head.restore(head))
    return Model(method, params, Calibration(**arrays["calibration"]), arrays["fingerprints"], card)


def _state_terms_once(name: str, terms: str) -> None:
    marker = caches.folder("terms-stated") / name
    if not marker.exists():
        note(f"The model {name}: {terms}", problem=True)
        try:
            marker.mkdir(parents=True)
        except OSError:
            return  # With no cache folder, the terms are stated every time.
