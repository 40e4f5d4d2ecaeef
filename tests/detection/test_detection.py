import dataclasses
import itertools
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpose
from jaxpose import InputError, Sample
from jaxpose.data import synthetic
from jaxpose.detection import finder, owl, prompts


@jax.tree_util.register_static
class BrightSpots(SimpleNamespace):
    """Stands in for the network. It finds what is not black, in the left and in the right half of a picture."""

    __hash__ = object.__hash__

    def __call__(self, pixels, embeddings):
        lit, places = pixels.max(axis=2) > 0, jnp.arange(self.size) / self.size
        boxes, logits = [], []
        for half in (places < 0.5, places >= 0.5):
            xs, ys = (lit & half[None]).any(axis=0), (lit & half[None]).any(axis=1)
            low, high = (
                [edge(places, where=axis, initial=start) for axis in (xs, ys)]
                for edge, start in ((jnp.min, 1), (jnp.max, 0))
            )
            boxes.append(jnp.array([*low, *(side + 1 / self.size for side in high)]))
            logits.append(jnp.array([jnp.where(xs.any(), 1.0, -9.0), -9.0]))
        return jnp.stack(boxes), jnp.stack(logits)


@pytest.fixture
def model(tiny_model, monkeypatch):
    monkeypatch.setattr(owl, "_tower", lambda source, tower=BrightSpots(size=256): tower)  # noqa: B008
    monkeypatch.setattr(prompts, "embeddings", lambda source, texts: np.zeros((2, 4), np.float32))
    return dataclasses.replace(
        tiny_model, card=dataclasses.replace(tiny_model.card, category="toy", trained_on_boxes=True)
    )


def street():
    picture = np.zeros((256, 512, 3), np.uint8)
    picture[20:148, 30:222], picture[100:196, 300:444] = (
        synthetic.render(7, 60.0),
        synthetic.render(8, 250.0, size=(144, 96)),
    )
    return picture


def test_pictures_without_boxes_are_searched_and_empty_ones_get_no_angle(model):
    result = model.predict([np.zeros((64, 64, 3), np.uint8), street()])
    assert [row.status for row in result.rows] == ["no_object", "ok", "ok"]
    assert result.image_index.tolist() == [1, 1]
    np.testing.assert_allclose(result.boxes, [(30, 20, 222, 148), (300, 100, 444, 196)], atol=2)
    np.testing.assert_allclose(result.azimuth, [60, 250], atol=10)
    assert model.predict(street(), primary=True).boxes[:, 0] == pytest.approx([30], abs=2)


def test_a_given_box_is_always_used_and_detection_can_be_refused(model, tiny_model):
    assert model.predict(street(), [(300, 100, 444, 196)], detect=True).boxes.tolist() == [[300, 100, 444, 196]]
    assert model.predict(street(), detect=False).boxes.tolist() == [[0, 0, 512, 256]]
    with pytest.raises(InputError, match="category=NAME"):
        tiny_model.predict(street(), detect=True)


def test_a_name_makes_any_model_find_those_objects(model, tiny_model):
    assert len(tiny_model.predict(street())) == 1
    assert len(tiny_model.predict(street(), category="toy")) == 2
    assert len(tiny_model.predict(street(), category="toy", detect=False)) == 1
    assert tiny_model.predict(street(), [(9, 9, 90, 90)], category="toy").boxes.tolist() == [[9, 9, 90, 90]]


def test_stream_takes_arrays_without_end(model):
    assert [len(rows) for rows in model.stream(street())] == [2]
    assert len(next(model.stream(itertools.repeat(street())))) == 2


def test_a_broken_picture_costs_only_itself_and_an_empty_one_is_searched(model, tmp_path):
    (broken := tmp_path / "broken.jpg").write_bytes(b"no picture")
    first, second = finder.search([Sample(broken, 0.0, (0, 0, 9, 9)), Sample(street())], "toy")
    assert "broken.jpg" in first.error and not first.matches
    assert not second.wanted and [label for _, label in second.matches] == [None, None]


def test_training_boxes_become_the_detectors(model):
    picture = street()
    labels = [Sample(picture, 60.0, (25, 25, 210, 150)), Sample(picture, 0.0, (450, 10, 500, 40))]
    for _ in ("searched", "cached"):
        (found,) = finder.detected_samples(labels, "toy")
        assert found.azimuth_deg == 60 and found.box == pytest.approx((30, 20, 222, 148), abs=2)


def test_duplicates_and_parts_are_suppressed():
    boxes = np.array(
        [(0.1, 0.1, 0.4, 0.4), (0.12, 0.1, 0.42, 0.4), (0.2, 0.2, 0.3, 0.3), (0.5, 0.5, 0.7, 0.7), (0, 0, 1, 0.9)]
    )
    logits = np.array([(1.0, -5), (0.5, -5), (0.5, -5), (-1, 0), (2, 1.5)])
    assert owl.select(boxes, logits, lead=1.0, threshold=0.1)[:, 0].tolist() == [0.1, 0.5]
    assert owl.select(boxes, logits, lead=0.0, threshold=0.1)[:, 0].tolist() == [0]


@pytest.mark.parametrize(
    ("name", "table", "other"),
    [("car", "pascal3d/car-val-easy.csv", "eth80/cow-test.csv"), ("face", "faces/afw-test.csv", "eth80/cup-test.csv")],
)
def test_ready_models_work_on_whole_photographs(name, table, other, shared_data, pretrained):
    from jaxpose.data.sources import read_labelled

    pretrained(owl.WEIGHTS)
    ready = jaxpose.load(name)
    assert jaxpose.evaluate(ready, read_labelled([shared_data / table])[:6], detect=True).within(30) >= 0.6
    assert len(ready.predict(read_labelled([shared_data / other])[0].image)) == 0
