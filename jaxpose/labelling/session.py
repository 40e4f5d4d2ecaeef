"""One run of the page: the objects, which of them is shown, and the person's decisions. Any thread may call it."""

import secrets
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxpose.data import box_rules
from jaxpose.data.results import file_of
from jaxpose.geometry import boxes
from jaxpose.labelling.refitting import Suggestion
from jaxpose.labelling.table import SKIPPED, LabelTable, Row
from jaxpose.methods.parts import Stored
from jaxpose.records.samples import Box, Sample, VideoFrame

# What a source or another object says of a pose is no label.
_UNCONFIRMED: dict[str, Any] = dict.fromkeys(("azimuth_deg", "elevation_deg", "roll_deg", "score")) | {
    "spread_deg": 0.0
}


class OutOfDateError(Exception):
    """A request is about an object that is no longer shown, as from a second tab or an earlier run."""


@dataclass(eq=False)
class Item(Row):
    # All the objects of its picture, itself included.
    siblings: list["Item"] = field(default_factory=list, repr=False)
    # Whether its picture is among the photos. The table's other labels only teach the head.
    listed: bool = True
    # New in every run, so that a tab of an earlier one cannot label the wrong object.
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    size: tuple[int, int] = (0, 0)
    stored: Stored | None = None
    suggestion: Suggestion | None = None
    # Whether the detector found nothing in its picture.
    unfound: bool = False
    # Why it cannot be read.
    problem: str = ""
    # The label that an undo took back.
    undone: Sample | None = None

    @property
    def is_labelled(self) -> bool:
        return self.sample.azimuth_deg is not None

    @property
    def waits(self) -> bool:
        return self.listed and not (self.is_labelled or self.status or self.problem)


def gather(samples: Iterable[Sample], rows: Sequence[Row], category: str | None) -> list[Item]:
    """The photos' objects, and the table's. Where the table has a picture, its rows say what is in it."""
    given, written = defaultdict[object, list[Sample]](list), defaultdict[object, list[Row]](list)
    for sample in samples:
        if all(sample.box != other.box for other in given[_picture(sample)]):
            given[_picture(sample)].append(replace(sample, **_UNCONFIRMED, category=sample.category or category))
    for row in rows:
        if not (category and row.sample.category) or row.sample.category.casefold() == category.casefold():
            written[_picture(row.sample)].append(row)
    items = []
    for picture in given | written:
        own = [Item(**vars(row), listed=picture in given) for row in written.get(picture, [])]
        # A row stands for the given object that it overlaps most, since its box may have been corrected.
        others = list(given.get(picture, []))
        for item in own[: len(others)]:
            corners = np.array([sample.box or (0, 0, 0, 0) for sample in (item.sample, *others)])
            del others[int(boxes.iou(corners[:1], corners[1:]).argmax())]
        own += [Item(sample, problem=_fault_in_name(file_of(sample))) for sample in others]
        for item in own:
            item.siblings = own
        items += own
    return items


def _fault_in_name(file: Path) -> str:
    is_sound = {"\n", "\r"}.isdisjoint(str(file))
    return "" if is_sound else f"{file}: a table cannot hold a name with a line break. Rename the file."


def _picture(sample: Sample) -> tuple[Path, int | None]:
    file = file_of(sample)
    return file.parent.resolve() / file.name, sample.image.index if isinstance(sample.image, VideoFrame) else None


class Session:
    def __init__(self, samples: Iterable[Sample], table: LabelTable, category: str | None) -> None:
        self.table, self.category = table, category
        self.items = gather(samples, table.rows, category)
        self.by_id = {item.id: item for item in self.items}
        # The object on the screen, then those that are promised to follow, so that the page can fetch them ahead.
        self.shown: list[Item] = []
        # The best of the rest, and the held-out errors, as of the last refit.
        self.order: list[Item] = []
        self.errors_deg: dict[Item, float] = {}
        self.offset_deg, self.failure = 0.0, ""
        self.history: list[tuple[Item, Sample]] = []
        # It guards all of the above, and wakes the assistant.
        self.lock = threading.Condition()
        # Each counts up: whenever the page would look different, and whenever the person has changed something.
        self.version = self.edits = 0

    @contextmanager
    def changing(self, *, by_person: bool = True) -> Iterator[None]:
        with self.lock:
            yield
            self.shown = [item for item in self.shown if item.waits]
            fresh = (item for item in self.order if item.waits and item not in self.shown)
            self.shown += list(fresh)[: max(0, 2 - len(self.shown))]
            self.version, self.edits = self.version + 1, self.edits + by_person
            self.lock.notify_all()

    def add_beside(self, item: Item, box: Box) -> Item:
        """Another object in the same picture."""
        sample = replace(item.sample, **_UNCONFIRMED, box=box, track=None)
        added = Item(sample, siblings=item.siblings, size=item.size)
        self.by_id[added.id] = added
        item.siblings.append(added)
        self.items.append(added)
        return added

    def decide(self, id: str, status: str, **angles_deg: Any) -> None:
        """Confirm the shown object's angles, or skip it."""
        with self.changing():
            item = self._current(id)
            before = item.sample
            self._save(item, replace(before, **angles_deg, category=before.category or self.category), status)
            self.history.append((item, before))

    def undo(self) -> None:
        with self.changing():
            if self.history:
                item, before = self.history[-1]
                taken_back = item.sample
                self._save(item, replace(before, box=taken_back.box), "")
                self.history.pop()
                item.undone = taken_back if taken_back.azimuth_deg is not None else None
                self.shown = [item, *(other for other in self.shown if other is not item)]

    def set_box(self, id: str, box: Box, *, is_new: bool) -> None:
        """Correct the shown object's box, or show first another object of its picture."""
        with self.changing():
            item = self._current(id)
            box_rules.check(box, item.size)
            if is_new and item.sample.box:
                self.shown.insert(0, self.add_beside(item, box))
            else:
                self._save(item, replace(item.sample, box=box), "")
                item.stored, item.suggestion, item.unfound = None, None, False

    def revisit(self) -> None:
        """Offer the skipped objects again. The table calls them skipped until they are decided anew."""
        with self.changing():
            for item in self.items:
                item.status = "" if item.status == SKIPPED else item.status

    def _current(self, id: str) -> Item:
        if not self.shown or self.shown[0].id != id:
            raise OutOfDateError
        return self.shown[0]

    def _save(self, item: Item, sample: Sample, status: str) -> None:
        """The picture's other objects get their rows too, with no angle, so that a later run knows what is left."""
        before = item.sample, item.status
        item.sample, item.status = sample, status
        try:
            self.table.save([row for row in item.siblings if row is item or _lacks_row(row)])
        except BaseException:
            item.sample, item.status = before
            raise


def _lacks_row(item: Item) -> bool:
    return not item.problem and (item.written is None or item.written.box != item.sample.box)
