"""How a model file names its pretrained network, and how the network is found again."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from jaxpose.records.card import Backbone
from jaxpose.records.errors import InputError
from jaxpose.runtime import caches, weights


def record(source: str, arrays: Mapping[str, np.ndarray]) -> Backbone:
    """A folder goes by its name alone, since its path may say who made the model. This machine remembers the path."""
    checksum, revision = weights.checksum(arrays), weights.resolve(source)
    if revision is not None:
        return Backbone(source.partition("@")[0], checksum, revision)
    place = Path(source).expanduser().absolute()
    caches.store("backbones", checksum, np.array(str(place)))
    return Backbone(place.name, checksum)


def last_seen(checksum: str) -> Path | None:
    """The folder in which this machine last read these weights."""
    place = caches.load("backbones", checksum)
    return None if place is None else Path(str(place))


def find(backbone: Backbone, model_file: Path) -> str:
    """The source of a model's network."""
    # Format 1 did not say whether a name was a folder's or the hub's.
    if backbone.revision is not None and not (
        backbone.revision == "main" and (model_file.parent / backbone.id).exists()
    ):
        return weights.at(backbone.id, backbone.revision)
    places = model_file.parent / backbone.id, Path(backbone.id), last_seen(backbone.checksum)
    for place in (place for place in places if place and place.exists()):
        with suppress(InputError):
            if weights.checksum(weights.read(str(place))) == backbone.checksum:
                return str(place)
    for name, pin in weights.PINS.items():
        if pin.checksum == backbone.checksum:
            return name
    raise InputError(
        f"{model_file} needs the network {backbone.id}, and no weights with its checksum were found. Put them beside "
        "the model under that name, or give `backbone=FOLDER`."
    )
