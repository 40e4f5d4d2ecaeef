"""What is in labelled data, and everything that is wrong with it."""

import functools
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxpose.data import images, sources
from jaxpose.data.convention import Convention
from jaxpose.data.formats.base import Pacer, Reading
from jaxpose.data.labels import VIEW_NAMES
from jaxpose.geometry import circle
from jaxpose.records.samples import ImageSource, Sample
from jaxpose.runtime.progress import progress

_SECTORS = 24
_BAR_WIDTH = 40
_WIDE_GAP_DEG = 45.0
_SMALL_BOX_PIXELS = 16


@dataclass(frozen=True)
class Inspection:
    """The sound samples, the faults that stop `fit`, and remarks that do not. Print it for a summary."""

    samples: list[Sample]
    problems: list[str]
    remarks: list[str]
    # The instances whose angles were measured from their pictures.
    captures: tuple[str, ...] = ()

    def __str__(self) -> str:
        summary = (
            [[*_counts(self.samples), *_ranges(self.samples)], list(_coverage(self.samples))] if self.samples else []
        )
        problems = [f"Problems: {len(self.problems) or 'none'}", *(f"  {problem}" for problem in self.problems)]
        text = "\n\n".join("\n".join(lines) for lines in (*summary, self.remarks, problems) if lines)
        # A file name that is not UTF-8 cannot be printed as it is.
        return text.encode(errors="backslashreplace").decode()


def inspect(
    paths: Any,
    *,
    split: str | None = None,
    category: str | None = None,
    format: str | None = None,
    convention: Convention | None = None,
    training_only: bool = False,
    pacer: Pacer | None = None,
) -> Inspection:
    """The work of `jaxpose.inspect`, which gives the `pacer`. Without one, a capture is one turn at even speed."""
    default_split = "train" if training_only else None
    reading = Reading(True, split, default_split, category, None, format, convention or Convention(), pacer=pacer)
    with ExitStack() as stack:
        # The bar opens with the first picture, after those of the pacer have closed.
        bar = functools.cache(lambda: stack.enter_context(progress("Checking pictures", None)))

        def decode(source: ImageSource) -> tuple[int, int]:
            bar()(1)
            return images.load_reduced(source, lambda width, height: 0.0)[1]

        samples = sources.gather(paths, reading, decode)
    if training_only:
        reading.left_out["objects that are marked difficult"] += sum(sample.difficult for sample in samples)
        samples = [sample for sample in samples if not sample.difficult]
    if not pacer and "turntable" in reading.kinds:
        reading.notes.append("Each capture is taken for one even turn. `jaxpose.inspect` measures it, as fit does.")
    names = tuple(capture.name for capture in reading.captures)
    return Inspection(samples, reading.problems, [*reading.remarks(), *_doubts(samples)], names)


def _counts(samples: list[Sample]) -> Iterator[str]:
    counts = {
        "objects": len(samples),
        "pictures": len({images.identity(sample.image) for sample in samples}),
        "instances": len({sample.instance for sample in samples} - {None}),
        "with a box": sum(sample.box is not None for sample in samples),
        "difficult": sum(sample.difficult for sample in samples),
        "coarse labels": sum(sample.spread_deg > 0 for sample in samples),
    }
    categories = Counter(f"category {sample.category}" for sample in samples if sample.category)
    for title, count in (*counts.items(), *categories.most_common()):
        yield f"{count:>7}  {title}"


def _ranges(samples: list[Sample]) -> Iterator[str]:
    for name in ("elevation", "roll"):
        if known := [angle for sample in samples if (angle := getattr(sample, f"{name}_deg")) is not None]:
            spread = f"from {round(min(known))} to {round(max(known))} degrees, median {round(np.median(known))}"
            yield f"{len(known):>7}  with {name}, {spread}"


def _coverage(samples: list[Sample]) -> Iterator[str]:
    azimuths = np.array([sample.azimuth_deg for sample in samples], float)
    counts = np.bincount(circle.bin_index(azimuths, _SECTORS), minlength=_SECTORS)
    names = dict(zip(circle.bin_centres(len(VIEW_NAMES)), VIEW_NAMES, strict=True))
    yield f"Coverage: {np.count_nonzero(counts)} of {_SECTORS} sectors"
    for centre, count in zip(circle.bin_centres(_SECTORS), counts, strict=True):
        bar = "#" * int(np.ceil(_BAR_WIDTH * count / counts.max()))
        yield f"  {names.get(centre, ''):<12}{centre:>4.0f}{count:>7}  {bar}".rstrip()


def _doubts(samples: list[Sample]) -> Iterator[str]:
    """What may be meant, and may be a mistake."""
    if not samples:
        return
    gap, start = max(zip(*circle.gaps(np.array([sample.azimuth_deg for sample in samples], float))[::-1], strict=True))
    if gap > max(_WIDE_GAP_DEG, 2 * max(sample.spread_deg for sample in samples)):
        yield f"No label lies between {start:.0f} and {circle.wrap(start + gap):.0f}, so fit cannot learn those views."
    if len({sample.instance for sample in samples}) == 1:
        yield "Fewer than two instances are named. If pictures share an object, held-out errors will be optimistic."
    sides = [min(sample.box[2] - sample.box[0], sample.box[3] - sample.box[1]) for sample in samples if sample.box]
    if small := sum(side < _SMALL_BOX_PIXELS for side in sides):
        yield f"Boxes under {_SMALL_BOX_PIXELS} pixels a side, which show little: {small}."
    first: dict[object, Sample] = {}
    for sample in samples:
        if (earlier := first.setdefault((images.identity(sample.image), sample.box), sample)) is not sample:
            clash = "" if earlier.azimuth_deg == sample.azimuth_deg else ", with another angle"
            yield f"{sample.origin} repeats the object of {earlier.origin}{clash}."
