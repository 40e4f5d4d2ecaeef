"""The labelled samples that `fit`, `evaluate` and `inspect` share, with each capture's angles measured."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

from jaxpose.data import inspection, sources
from jaxpose.data.convention import Convention
from jaxpose.data.formats.base import Reading
from jaxpose.records.errors import InputError
from jaxpose.records.samples import Sample


def _pace(reading: Reading, backbone: Any = None) -> Iterator[Sample]:
    # Only captures need these imports.
    from jaxpose.model import captures

    return captures.label(reading, backbone)


def labelled_samples(
    data: Any,
    azimuths: Any = None,
    *,
    convention: Convention | None = None,
    columns: Mapping[str, Any] | None = None,
    backbone: Any = None,
    **reading: Any,
) -> sources.Labelled:
    """The samples of tables, data sets and captures, or of images with azimuths and other `columns`."""
    columns = columns or {}
    if azimuths is not None:
        return sources.label(data, azimuths, **columns, convention=convention)
    if given := [name for name, values in columns.items() if values is not None]:
        raise InputError(f"{given[0]}= goes with images and azimuths. In a table, give it as a column.")
    pacer = functools.partial(_pace, backbone=backbone)
    return sources.read_labelled(data, convention=convention, pacer=pacer, **reading)


def inspect(
    paths: Any,
    *,
    split: str | None = None,
    category: str | None = None,
    format: str | None = None,
    convention: Convention | None = None,
    training_only: bool = False,
) -> inspection.Inspection:
    """Read labelled data as `fit` does, and decode every picture.

    Args:
        paths: Tables, data set folders or captures. `category`, `format` and `convention` are as for `fit`.
        split: The part to read. By default all parts are read.
        training_only: Keep just the samples that `fit` would use.

    Returns:
        An object with the sound `samples`, the `problems` that would stop `fit`, and `remarks`. Print it for a summary.
    """
    options: dict[str, Any] = {"split": split, "category": category, "format": format, "convention": convention}
    return inspection.inspect(paths, **options, training_only=training_only, pacer=_pace)
