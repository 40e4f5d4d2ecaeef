"""Named figures, and how they are laid out for people and for programs."""

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

DEGREES, SHARE, COUNT, GAP = "{:.1f}°", "{:.1%}", "{:.0f}", "{:.3f}"


class Figure(NamedTuple):
    key: str
    title: str
    # NaN where the model or the labels cannot give it.
    value: float
    layout: str

    @property
    def known(self) -> bool:
        return not math.isnan(self.value)

    @property
    def text(self) -> str:
        return self.layout.format(self.value) if self.known else "-"


def by_key(figures: Iterable[Figure]) -> dict[str, float | None]:
    return {figure.key: figure.value if figure.known else None for figure in figures}


def titled(figures: Iterable[Figure]) -> list[tuple[str, str]]:
    return [(figure.title, figure.text) for figure in figures if figure.known]


def mean_of(groups: Iterable[Sequence[Figure]]) -> list[Figure]:
    """Each figure's mean over the groups that have it. A count has no mean."""

    def mean(same: Sequence[Figure]) -> Figure:
        values = [figure.value for figure in same if figure.known and figure.layout != COUNT]
        return same[0]._replace(value=statistics.fmean(values or [math.nan]))

    return [mean(same) for same in zip(*groups, strict=True)]


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """A line a row, with the first column flush left and the others flush right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows]
