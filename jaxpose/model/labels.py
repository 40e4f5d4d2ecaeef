"""The labelled samples that `fit` and `evaluate` work on."""

from collections.abc import Mapping
from typing import Any

from jaxpose.data import sources
from jaxpose.data.convention import Convention
from jaxpose.model.fitted import Model
from jaxpose.records.errors import InputError


def labelled_samples(
    data: Any, azimuths: Any, *, convention: Convention | None, columns: Mapping[str, Any], **reading: Any
) -> sources.Labelled:
    """The samples of tables and data sets, or of images with azimuths and other `columns`, difficult ones too."""
    if azimuths is not None:
        return sources.label(data, azimuths, **columns, convention=convention)
    if given := [name for name, values in columns.items() if values is not None]:
        raise InputError(f"{given[0]}= goes with images and azimuths. In a table, give it as a column.")
    return read(data, convention=convention, **reading)


def read(data: Any, *, model: Model | None = None, backbone: Any = None, **reading: Any) -> sources.Labelled:
    """`sources.read_labelled`, for testing a `model` or for fitting on a `backbone`."""
    return sources.read_labelled(data, **reading)
