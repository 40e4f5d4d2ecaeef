"""A fitted model: prediction, the functional layer, saving and loading."""

import dataclasses
import functools
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import platformdirs
from jaxtyping import Array, ArrayLike, PyTree

from jaxpose import circle, methods
from jaxpose.console import note
from jaxpose.data import boxes as data_boxes
from jaxpose.data.samples import Box, Sample
from jaxpose.data.sources import read_sources
from jaxpose.errors import InputError
from jaxpose.methods.base import Method, Params
from jaxpose.model import file
from jaxpose.pipeline import answers, crops, detection, prediction
from jaxpose.pipeline.answers import Answer, Calibration
from jaxpose.pipeline.fingerprints import fingerprints
from jaxpose.predictions import Predictions, Row


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    method: Method
    params: Params
    calibration: Calibration
    # Hashes of the training pictures, by which `evaluate` notices an overlap.
    fingerprints: np.ndarray
    # All else that the model file records: category, training data, held-out error, backbone.
    facts: dict[str, Any]

    @property
    def category(self) -> str | None:
        return self.facts["category"]

    @property
    def info(self) -> dict[str, Any]:
        return {"method": self.method.name, **self.facts, "settings": dataclasses.asdict(self.method)}

    def __repr__(self) -> str:
        return f"Model(method={self.method.name!r}, category={self.category!r}, samples={self.facts['samples']})"

    def _repr_html_(self) -> str:
        from jaxpose.report.notebook import model_html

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
        samples = read_sources(images, boxes, default_category=self.category)
        rows = tuple(row for picture in self.stream(samples, **options) for row in picture)
        failed = [row.error for row in rows if row.status == "error"]
        if failed and len(failed) == len(rows):
            raise InputError(failed[0])
        if failed:
            warnings.warn(f"{len(failed)} of {len(rows)} inputs failed and are NaN. First: {failed[0]}", stacklevel=2)
        return Predictions(rows)

    def stream(
        self,
        samples: Iterable[Sample],
        *,
        detect: bool | None = None,
        primary: bool = False,
        threshold: float | None = None,
        detect_every: int = detection.EVERY,
        smooth: bool = True,
    ) -> Iterator[list[Row]]:
        """The rows of each picture or video frame, lazily and in constant memory.

        A given box is always used. Otherwise `detect` says whether to find the objects, or to take the picture as
        one crop. By default, a model that has a category and was trained on boxes detects. `primary` keeps each
        picture's main object. In a video, the detector looks at one frame in `detect_every`, and `smooth` links and
        smooths the objects' tracks.
        """
        if detect and not self.category:
            raise InputError("This model has no category name to detect. Fit it again with --category NAME.")
        if threshold is not None and not 0 < threshold < 1:
            raise InputError(f"The detector's threshold must lie between 0 and 1, not {threshold}.")
        if detect_every < 1:
            raise InputError(f"The detector looks at one frame in 1 or more, not in {detect_every}.")
        category = self.category if (self.facts["trained_on_boxes"] if detect is None else detect) else None
        finding = prediction.Finding(category, threshold or detection.THRESHOLD, primary, detect_every)
        return prediction.stream(self.method, self.params, self.calibration, samples, finding, smooth=smooth)

    def prepare(self, image: Any, box: Box | None = None) -> PyTree:
        """The inputs of the pure functions, for one object. For the network methods they are the crop's pixels."""
        (sample,) = read_sources(image, None if box is None else [box])
        _, open_picture = next(crops.pictures([sample], functools.partial(crops.scale_for_crops, self.method)))
        picture = open_picture()
        data_boxes.check(sample.box or picture.whole, (picture.width, picture.height))
        return self.method.prepare(crops.cut(picture, sample.box or picture.whole, self.method))

    def log_density(self, params: Params, inputs: PyTree, azimuth_deg: ArrayLike) -> Array:
        """The log probability per degree of one crop, at an angle or an array of angles. Pure."""
        angles = jnp.asarray(azimuth_deg, float)
        everywhere = jnp.concatenate([circle.GRID_DEG, angles.ravel()])
        scores = jnp.multiply(self.calibration.sharpness, self.method.score(params, inputs, everywhere))
        return (scores[360:] - circle.log_normaliser(scores[:360])).reshape(angles.shape)

    def answer(self, params: Params, inputs: PyTree) -> Answer:
        """The azimuth, confidence, runner-up and density of one crop. Pure; the azimuth has an implicit derivative."""
        return answers.from_evidence(self.method, self.calibration, self.method.read(params, inputs))


def describe(source: str | Path) -> dict[str, Any]:
    """What a model file says of itself. It needs no backbone."""
    return file.read(file.locate(source))[1]


def load(source: str | Path, *, backbone: str | Path | None = None) -> Model:
    """Open a model file or a ready model. `backbone` says where the same pretrained weights are now."""
    path = file.locate(source)
    arrays, facts = file.read(path)
    del facts["format_version"]
    moved = {} if backbone is None else {"backbone": str(backbone)}
    method = methods.configure(facts.pop("method"), {**facts.pop("settings"), **moved})
    network, checksum = method.load_backbone()
    if facts["backbone"] and checksum != facts["backbone"]["checksum"]:
        raise InputError(
            f"{path} was trained on other weights than those now at {backbone or facts['backbone']['id']} (the "
            "backbone's checksum differs). Give the original ones with --backbone FOLDER, or fit the model again."
        )
    if facts["terms"]:
        _state_terms_once(path.stem, facts["terms"])
    calibration, hashes = Calibration(**arrays.pop("calibration")), arrays.pop("fingerprints")
    params = method.restore(jax.device_put(arrays))._replace(backbone=network)
    return Model(method, params, calibration, hashes, facts)


def _state_terms_once(name: str, terms: str) -> None:
    marker = platformdirs.user_cache_path("jaxpose") / "terms-stated" / name
    if not marker.exists():
        note(f"The model {name}: {terms}")
        try:
            marker.mkdir(parents=True)
        except OSError:
            return  # With no cache folder, the terms are stated every time.
