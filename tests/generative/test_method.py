import dataclasses
import functools

import jax
import matplotlib
import numpy as np
import pytest

import jaxpose
from experiments.fenzi import shared
from jaxpose import InputError, circle, methods, metrics
from jaxpose.data import synthetic
from jaxpose.generative import Estimate, Matching, graph
from jaxpose.methods.parts import Data, Params
from jaxpose.report.matching import plot_matching

TRAIN = synthetic.turntable([0], 30)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """One toy car, saved and loaded again."""
    path = tmp_path_factory.mktemp("generative") / "model.safetensors"
    jaxpose.fit(TRAIN, method="generative", keypoints=48, size=128, track_views=3, mirror="off").save(path)
    return jaxpose.load(path)


def test_one_object_needs_no_clusters_and_a_blank_picture_gets_no_confidence(model):
    truth = [41.0, 200.0, 355.0]
    result = model.predict([*(synthetic.render(0, angle) for angle in truth), np.zeros((40, 60, 3), np.uint8)])
    assert model.params.head.clusters.members.shape[1] == 1
    assert metrics.errors(result.azimuth[:3], truth).max() < 4
    np.testing.assert_allclose(result.density[3], 1 / 360, rtol=1e-4)
    assert np.isfinite(result.azimuth[3]) and result.confidence[3] < 0.1 < result.confidence[0]


def test_the_explanation_agrees_with_the_answer_and_is_drawn(model):
    matplotlib.use("agg")
    pixels = synthetic.render(0, 77.0)
    estimate = model.method.explain(model.params, model.prepare(pixels))
    assert circle.distance(estimate.best.azimuth_deg, model.predict([pixels] * 4).azimuth[0]) < 0.5
    figure = plot_matching(jaxpose.Sample(pixels), estimate, views=TRAIN, count=5)
    query, matched, _ = (ax.collections[0].get_offsets() for ax in figure.axes)
    assert len(query) == 5 and np.abs(query - matched).max() < 20


def test_the_experiments_answer_as_predict_does(model):
    samples = [jaxpose.Sample(synthetic.render(0, angle)) for angle in (41.0, 200.0)]
    (answers,) = shared.best(shared.scores(model, samples, shared.GRAPH))
    np.testing.assert_allclose(answers, model.predict(samples).azimuth, atol=0.05)


def test_a_class_on_patch_tokens(tiny_backbone):
    settings = {"features": "vit", "backbone": tiny_backbone, "grid": 40, "mirror": "off", "track_views": 2}
    model = jaxpose.fit(synthetic.turntable(range(5), 16), method="generative", **settings)
    assert not model.method.head.single
    result = jaxpose.evaluate(model, synthetic.turntable([7], 16))
    assert result.median_error < 15 and result.flip_rate <= 0.25


def test_the_paper_preset_is_finite_on_a_blank_picture_too():
    method = methods.configure("generative", {"keypoints": 24, "track_views": 2}, "paper").adapt(Data(1, 1))
    prepare = method.encoder.prepare
    inputs = jax.tree.map(lambda *rows: np.stack(rows), *(prepare(sample.image) for sample in TRAIN))
    head = jaxpose.generative.fit(inputs, [sample.azimuth_deg for sample in TRAIN], np.zeros(30), method.head)
    score = jax.jit(lambda inputs: method.head.score(method.read(Params(head=head), inputs).outputs, circle.GRID_DEG))
    assert circle.distance(np.argmax(score(prepare(TRAIN[5].image))), TRAIN[5].azimuth_deg) < 20
    np.testing.assert_array_equal(score(prepare(np.zeros((64, 64, 3), np.uint8))), 0)


def test_the_paper_preset_keeps_the_angles_between_features():
    pixels = synthetic.render(0, 90.0, size=(240, 80))
    true, shares = (
        methods.configure("generative", settings, "paper").encoder.prepare(pixels)
        for settings in ({}, {"isotropic": False})
    )
    in_pixels = (shares.locations[shares.valid] - 0.5) * [240, 80]
    np.testing.assert_allclose((true.locations[true.valid] - 0.5) * np.sqrt(240 * 80), in_pixels, atol=1e-3)

    # The drawing puts them back on the picture.
    matching = Matching(0.0, 0.0, None, true.locations, np.where(true.valid, 0.0, -np.inf))
    figure = plot_matching(jaxpose.Sample(pixels), Estimate(true.locations, matching, matching, False, True))
    drawn = np.asarray(figure.axes[0].collections[0].get_offsets()) - [120, 40]
    assert np.linalg.norm(drawn[:, None] - in_pixels[None], axis=2).min(axis=1).max() < 1e-2
    assert "did not converge" in figure.get_suptitle()


def test_fit_reports_a_graph_that_does_not_converge(monkeypatch, caplog):
    capped = functools.partial(graph.principal_eigenvector, max_iterations=1)
    monkeypatch.setattr(graph, "principal_eigenvector", capped)
    jaxpose.fit(TRAIN, method="generative", keypoints=16, size=64, track_views=2, mirror="off")
    assert "Graph matching did not converge" in caplog.text


def test_data_without_instances_are_refused():
    with pytest.raises(InputError, match="`instance` column"):
        jaxpose.fit([dataclasses.replace(sample, instance=None) for sample in TRAIN], method="generative")


@pytest.mark.parametrize("setting", [{"tau1_deg": 120}, {"tau2": 1}, {"ridge": 0}, {"keypoints": 9000}, {"folds": 1}])
def test_bad_settings_are_refused(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        methods.configure("generative", setting)
