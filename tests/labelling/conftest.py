import csv
import http.client
import json
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image

from jaxpose import circle
from jaxpose.data import images, synthetic
from jaxpose.data.sources import read_sources
from jaxpose.labelling import server
from jaxpose.labelling.assistant import Assistant
from jaxpose.labelling.refitting import Suggestion
from jaxpose.labelling.session import Session
from jaxpose.labelling.suggesting import Advice
from jaxpose.labelling.table import LabelTable
from jaxpose.records.errors import InputError
from jaxpose.records.predictions import Row


class StubSuggester:
    """It suggests 40 degrees plus the box's left edge, orders by name, and finds two cars in all but "empty"."""

    FOUND = ((10.2, 20.0, 90.0, 100.0), (100.0, 20.0, 180.0, 100.0))

    def __init__(self, category=None):
        self.category = category

    def searches(self, sample):
        return bool(self.category) and sample.box is None

    def read(self, samples, *, search):
        for sample in samples:
            try:
                boxes = [sample.box or (0, 0, *images.size(sample.image))]
            except InputError as error:
                yield [(Row(sample, 0, "error", error=str(error)), None)]
                continue
            if search and self.searches(sample):
                boxes = () if "empty" in sample.image.name else self.FOUND
            found = [(Row(sample, 0, "ok", box=box), (sample.image.name, round(box[0]))) for box in boxes]
            yield found or [(Row(sample, 0, "no_object"), None)]

    def advise(self, labelled, waiting, taken=0):
        def view(azimuth):
            density = np.exp(-circle.distance(circle.GRID_DEG, azimuth) / 12)
            return Suggestion(np.array([azimuth, 15.0, -3.0]), np.array(azimuth + 180.0), density, density)

        errors = [circle.distance(sample.azimuth_deg, 40 + left) for sample, (_, left) in labelled]
        order = sorted(range(taken, len(waiting)), key=waiting.__getitem__)
        return Advice([view(40.0 + left) for _, left in waiting], order, np.array(errors), 0.0)


class Desk:
    """A folder of photos, and runs of the page on it."""

    def __init__(self, folder, stack):
        self.photos, self.out, self._stack = folder / "photos", folder / "labels.csv", stack
        self.photos.mkdir()

    def add(self, *names):
        for name in names:
            Image.fromarray(synthetic.render(0, 40)).save(self.photos / name)

    def open(self, source=None, category=None):
        source = Path(source or self.photos)
        samples = read_sources(source, category=category, mixed=True).listed
        return Session(samples, LabelTable(self.out, [source] if source.is_file() else []), category)

    def start(self, source=None, category=None, suggester=None):
        """A session, and the call that does all its background work."""
        session = self.open(source, category)
        assistant = Assistant(session, suggester or StubSuggester(category))

        def settle():
            while assistant.step():
                pass

        settle()
        return session, settle

    @contextmanager
    def serving(self, category=None, suggester=None, port=0):
        session = self.open(category=category)
        with (
            server.listen(port) as socket,
            server.serving(session, suggester or StubSuggester(category), socket) as url,
        ):
            yield url

    def serve(self, **options):
        return self._stack.enter_context(self.serving(**options))

    def rows(self, *columns):
        with self.out.open(newline="", encoding="utf-8", errors="surrogateescape") as file:
            return [tuple(row.get(column, "") for column in columns) for row in csv.DictReader(file)]


class Client:
    def __init__(self, address):
        self.address = address

    def ask(self, path, content=None, **headers):
        headers = {
            name.replace("_", "-"): text for name, text in ({"Content_Type": "application/json"} | headers).items()
        }
        with closing(http.client.HTTPConnection(urlsplit(self.address).netloc, timeout=60)) as connection:
            connection.request("GET" if content is None else "POST", path, content and json.dumps(content), headers)
            response = connection.getresponse()
            return response.status, response.read()

    def first_id(self):
        for _ in range(1500):
            state = json.loads(self.ask("/state")[1])
            assert not state["failure"]
            if state["shown"]:
                return state["shown"][0]["id"]
            time.sleep(0.2)
        raise AssertionError("nothing was shown")


@pytest.fixture
def client():
    return Client


@pytest.fixture
def desk(tmp_path):
    with ExitStack() as stack:
        yield Desk(tmp_path, stack)


@pytest.fixture
def stub():
    return StubSuggester()
