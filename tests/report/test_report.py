import base64
import dataclasses
import io
from html.parser import HTMLParser

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from jaxpose import plots
from jaxpose.evaluation.result import Evaluation
from jaxpose.model import describe
from jaxpose.records.predictions import Predictions, Row
from jaxpose.records.samples import Sample
from jaxpose.report import marks, notebook
from jaxpose.report.page import write_report

MARKUP = "<script>$x^{$ & y"
DENSITY = np.roll(np.hanning(360) / np.hanning(360).sum(), -90)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def row_of(image, box, azimuth=90.0):
    return Row(Sample(image), 0, box=box, azimuth=azimuth, confidence=0.9, density=DENSITY)


@pytest.fixture
def evaluation(tmp_path):
    paths = [tmp_path / "good.png", tmp_path / f"{MARKUP}.png"]
    for path in paths:
        Image.new("RGB", (40, 30)).save(path)
    rows = tuple(row_of(path, (-5, 0, 60, 30)) for path in paths)
    return Evaluation(Predictions(rows), (Sample(paths[0], 92.0), Sample(paths[1], 270.0, category=MARKUP)), seen=1)


def test_the_report_is_one_file_in_which_names_stay_text(evaluation, tmp_path):
    write_report(evaluation, tmp_path / "report.html", title=MARKUP)
    page = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert "script" not in page.tags
    assert len(page.links) == 4 + 2 * 2
    assert all(link.startswith("data:image/") for link in page.links)
    assert page.text.index(f"{MARKUP}.png") < page.text.index("good.png")
    assert "91.0°" in page.text and "training data" in page.text
    assert str(tmp_path) not in page.text


def test_the_report_shows_rotations_and_categories(tmp_path):
    pixels, box = np.zeros((64, 64, 3), np.uint8), (0, 0, 64, 64)
    level = dataclasses.replace(row_of(pixels, box), elevation=10.0, roll=-0.2, rotation_confidence=0.7)
    labels = [
        Sample(pixels, 70.0, category="bus", elevation_deg=10, roll_deg=0),
        Sample(pixels, 90.0, category=MARKUP, elevation_deg=10, roll_deg=-80.2),
    ]
    write_report(Evaluation(Predictions((level, level)), tuple(labels)), tmp_path / "report.html")
    page = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert "script" not in page.tags and MARKUP in page.text and "class mean" in page.text
    assert "rotation median error50.0°" in page.text and "answer: 90°, elevation 10°, roll 0°" in page.text
    # The right azimuth on its side is the worse case.
    assert page.text.index("error 80.0°") < page.text.index("error 20.0°")
    crop = np.asarray(Image.open(io.BytesIO(base64.b64decode(page.links[4].partition(",")[2]))), int)
    for colour in (marks.ANSWER, marks.TRUTH, marks.UP, marks.OWN_LEFT):
        assert np.abs(crop - np.reshape(colour, (1, 1, 3))).max(axis=-1).min() < 40


def test_the_dropping_curve_falls_where_the_doubtful_errors_go(evaluation):
    sure, doubtful = evaluation.predictions.rows
    answers = Predictions((sure, dataclasses.replace(doubtful, confidence=0.1)))
    ax = plots.plot_dropping(dataclasses.replace(evaluation, predictions=answers), ax=Figure().add_subplot())
    assert np.interp([0, 0.25, 0.5, 1], *ax.lines[1].get_data()) == pytest.approx([1, 0.5, 0, 0])


def test_notebook_displays_keep_names_as_text(evaluation):
    for html in (evaluation.predictions._repr_html_(), notebook.model_html(describe("any") | {"category": MARKUP})):
        page = Page(html)
        assert "script" not in page.tags
        assert MARKUP in page.text


def test_plots_draw_the_data_on_the_axis_given(evaluation):
    errors, confusion, reliability, density = Figure().subplots(1, 4)
    assert plots.plot_error_by_angle(evaluation, ax=errors) is errors
    assert errors.collections[0].get_offsets().tolist() == [[92, 2], [270, 180]]
    shares = plots.plot_confusion(evaluation, bins=4, ax=confusion).images[0].get_array()
    assert shares[:, 1].tolist() == [None, 1, None, 1]
    assert plots.plot_reliability(evaluation, ax=reliability).lines[1].get_xydata().tolist() == [[0.9, 1], [0.9, 0]]
    assert plots.plot_density(DENSITY, azimuth=-10, ax=density).lines[0].get_xdata()[0] == 350


def test_a_polar_density_points_left_at_90():
    ax = plots.plot_density(DENSITY, ax=Figure().add_subplot(polar=True))
    centre, left, front = ax.transData.transform([(0, 0), (np.pi / 2, 0.05), (0, 0.05)])
    assert left[0] < centre[0] - 10 and front[1] < centre[1] - 10
