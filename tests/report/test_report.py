from html.parser import HTMLParser

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from jaxpose import plots
from jaxpose.evaluation.result import Evaluation
from jaxpose.records.predictions import Predictions, Row
from jaxpose.records.samples import Sample
from jaxpose.report import notebook, overlay
from jaxpose.report.drawings import drawing_paths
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


@pytest.mark.parametrize(("azimuth", "tip"), [(0, (0, 1)), (90, (-1, 0)), (180, (0, -1)), (270, (1, 0))])
def test_the_arrow_points_the_way_the_object_faces(azimuth, tip):
    def middle_of_arrow(angle):
        pixels = np.zeros((300, 300, 3), np.uint8)
        overlay.draw_arrow(pixels, (50, 50, 250, 250), angle)
        return np.argwhere((pixels == overlay.ANSWER).all(axis=-1)).mean(axis=0)[::-1]

    direction = middle_of_arrow(azimuth) - middle_of_arrow(azimuth + 180)
    np.testing.assert_allclose(direction / np.linalg.norm(direction), tip, atol=0.05)


@pytest.mark.parametrize(("height", "width"), [(1, 1), (24, 32), (2, 900), (1500, 2000)])
def test_marks_are_in_proportion_at_any_size(height, width):
    pixels = np.zeros((height, width, 3), np.uint8)
    drawn = overlay.annotate(pixels, [row_of(pixels, (-1, -1, width + 1, height + 1))])
    assert max(drawn.shape) >= 320
    assert (drawn == overlay.ANSWER).all(axis=-1).mean() > 0.01
    assert not pixels.any()


def test_drawings_of_one_name_get_different_files(tmp_path):
    files = [tmp_path / name for name in ("a/x.jpg", "a/x.jpg", "x-2.png", "b/X.png", "x.mov", "a/x.jpg")]
    names = [path.name for _, path in drawing_paths(tmp_path, files)]
    assert names == ["x.pose.jpg", "x-2.pose.jpg", "X-3.pose.jpg", "x.pose.mp4", "x-4.pose.jpg"]


def test_the_report_is_one_file_in_which_names_stay_text(evaluation, tmp_path):
    write_report(evaluation, tmp_path / "report.html", title=MARKUP)
    page = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert "script" not in page.tags
    assert len(page.links) == 4 + 2 * 2
    assert all(link.startswith("data:image/") for link in page.links)
    assert page.text.index(f"{MARKUP}.png") < page.text.index("good.png")
    assert "91.0°" in page.text and "training data" in page.text
    assert str(tmp_path) not in page.text


def test_notebook_displays_keep_names_as_text(evaluation):
    for html in (evaluation.predictions._repr_html_(), notebook.model_html({"category": MARKUP})):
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
