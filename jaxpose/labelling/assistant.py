"""The work behind the page, in one thread: read pictures ahead, and refit when something has changed.

No request waits for it. It leaves its results in the session.
"""

import logging
import random
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from jaxpose.data import images
from jaxpose.labelling.session import Item, Session
from jaxpose.labelling.suggesting import Sighting, Suggester
from jaxpose.records.errors import InputError
from jaxpose.records.predictions import Row
from jaxpose.records.samples import Sample
from jaxpose.runtime.progress import note

# The next object is chosen among this many, and the head learns from this many labels, the newest first. So a refit
# costs the same for any number of photos.
MAX_WAITING, MAX_LABELS = 400, 600
# Reading stops this often for a refit, which offers what has been read.
READING_SECONDS = 1.0
# How many pictures without the object are searched before one of them is shown.
PATIENCE = 10


class Assistant:
    def __init__(self, session: Session, suggester: Suggester) -> None:
        self.session, self.suggester, self.stopped = session, suggester, False
        self._advised = -1
        self._asked: dict[Sample, Item] = {}
        self._unread = self._read_ahead()

    def run(self) -> None:
        session = self.session
        try:
            while not self.stopped:
                if not self.step():
                    with session.lock:
                        session.lock.wait_for(lambda: self.stopped or session.edits != self._advised)
        except Exception as error:
            if isinstance(error, InputError | OSError):
                note(str(error), problem=True)
            else:
                logging.getLogger("jaxpose").exception("The suggestions have stopped.")
            with session.changing(by_person=False):
                session.failure = str(error) or type(error).__name__

    def stop(self) -> None:
        with self.session.lock:
            self.stopped = True
            self.session.lock.notify_all()

    def step(self) -> bool:
        """Do what is most urgent. Returns whether there was anything to do."""
        session, edits = self.session, self.session.edits
        has_read = self._read_for_a_while() if edits == self._advised or not session.shown else False
        if not has_read and edits == self._advised:
            return False
        with session.lock:
            edits, redrawn = session.edits, [item for item in session.shown if item.stored is None]
        for item in redrawn:
            self._read_box(item)
        self._refit()
        self._advised = edits
        return True

    def _labelled(self) -> list[Item]:
        decided = [item for item, _ in self.session.history]
        newest_first = dict.fromkeys([*reversed(decided), *reversed(self.session.items)])
        return [item for item in newest_first if item.is_labelled and not item.problem][:MAX_LABELS]

    def _read_for_a_while(self) -> bool:
        """Objects that wait and labels of earlier runs take turns."""
        session, has_read, end = self.session, False, time.monotonic() + READING_SECONDS
        with session.lock:
            edits, backlog = session.edits, [item for item in self._labelled() if item.stored is None]
            room = MAX_WAITING - sum(
                item.waits and item.stored is not None and not item.unfound for item in session.items
            )
        while not has_read or (time.monotonic() < end and session.edits == edits and not self.stopped):
            took = room > 0 and self._take_next()
            if backlog:
                self._read_box(backlog.pop(0))
            elif not took:
                break
            has_read, room = True, room - 1
        return has_read

    def _read_ahead(self) -> Iterator[list[Sighting]]:
        """In a shuffled order, so that the first few hundred stand for all."""
        with self.session.lock:
            pictures = list({id(item.siblings): item.siblings for item in self.session.items}.values())
            random.Random(0).shuffle(pictures)
            self._asked = {item.sample: item for own in pictures for item in own if item.waits and item.stored is None}
        return self.suggester.read(list(self._asked), search=True)

    def _take_next(self) -> bool:
        if not (sightings := next(self._unread, None)):
            # Skipped objects may have come back.
            self._unread = self._read_ahead()
            if not (sightings := next(self._unread, None)):
                return False
        for row, stored in sightings:
            item = self._asked[row.sample]
            if row.status == "no_object":
                item.unfound = True
                self._read_box(item)
            elif row.status == "ok" and self.suggester.searches(row.sample):
                item = self._found(item, row)
                self._keep(item, item.sample, (row, stored))
            else:
                self._keep(item, row.sample, (row, stored))
        return True

    def _found(self, item: Item, row: Row) -> Item:
        """The picture's item takes the first box that is found in it, in whole pixels, and new ones take the rest."""
        x1, y1, x2, y2 = (float(round(edge)) for edge in row.box)
        box = x1, y1, max(x2, x1 + 1), max(y2, y1 + 1)
        with self.session.lock:
            if item.sample.box:
                return self.session.add_beside(item, box)
            item.sample = replace(item.sample, box=box)
            return item

    def _read_box(self, item: Item) -> None:
        """The object as it is, with no search."""
        sample = item.sample
        self._keep(item, sample, next(self.suggester.read([sample], search=False))[0])

    def _keep(self, item: Item, sample: Sample, sighting: Sighting) -> None:
        (row, stored), size = sighting, item.size
        # Reading has reported a picture that cannot be opened.
        with suppress(InputError):
            size = images.size(sample.image)
        with self.session.lock:
            # Its box may have been corrected meanwhile.
            if item.sample.box == sample.box:
                item.stored, item.size, item.problem = stored, size, row.error if stored is None else ""
        if stored is None:
            note(row.error, problem=True)

    def _offered(self) -> list[Item]:
        """Pictures in which nothing was found come last, unless there is nothing else to show for long."""
        rest = [item for item in self.session.items if item.waits and item not in self.session.shown]
        unfound = [item for item in rest if item.unfound and item.stored is not None]
        found = [item for item in rest if not item.unfound and item.stored is not None]
        is_their_turn = len(unfound) == len(rest) or (len(unfound) >= PATIENCE and not self.session.shown)
        return (found or (unfound if is_their_turn else []))[:MAX_WAITING]

    def _refit(self) -> None:
        session = self.session
        with session.lock:
            labelled = {item: (item.sample, item.stored) for item in self._labelled() if item.stored is not None}
            offered = self._offered()
            waiting = {item: item.stored for item in [*session.shown, *offered] if item.stored is not None}
        advice = None
        if labelled or waiting:
            advice = self.suggester.advise(list(labelled.values()), list(waiting.values()), len(waiting) - len(offered))
        with session.changing(by_person=False):
            session.order, session.errors_deg = [], {}
            if advice:
                for (item, stored), suggestion in zip(waiting.items(), advice.suggestions, strict=True):
                    item.suggestion = suggestion if item.stored is stored else None
                items = list(waiting)
                session.order = [items[index] for index in advice.order]
                session.errors_deg = dict(zip(labelled, advice.errors_deg.tolist(), strict=False))
                session.offset_deg = advice.offset_deg
