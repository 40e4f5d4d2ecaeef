import argparse
import dataclasses

import jax
import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file

import jaxpose
from experiments.ghodrati.study import FISHER, Study
from jaxpose import methods
from jaxpose.data import synthetic
from jaxpose.methods.parts import Params
from jaxpose.records.errors import InputError

SMALL = {"size": 64, "scales": 1, "patch": 16, "descriptors": 2000, "dimensions": 12, "levels": 2}


@pytest.fixture(scope="module")
def cars():
    return synthetic.turntable(range(4), 16, size=(96, 64)), synthetic.turntable([4], 16, size=(96, 64))


def resnet_file(folder, **changes):
    """A ResNet with random weights, which ends after one block."""
    random = np.random.default_rng(0)
    arrays = {}
    for name, shape in {"{}1": (8, 3, 7, 7), "layer1.0.{}1": (8, 8, 3, 3), "layer1.0.{}2": (8, 8, 3, 3)}.items():
        arrays[f"{name.format('conv')}.weight"] = random.normal(size=shape) / np.sqrt(np.prod(shape[1:]))
        for part, value in {"weight": 1.0, "bias": 0.0, "running_mean": 0.0, "running_var": 1.0}.items():
            arrays[f"{name.format('bn')}.{part}"] = np.full(8, value)
    save_file({name: array for name, array in (arrays | changes).items() if array is not None}, folder / "net.st")
    return str(folder / "net.st")


@pytest.mark.parametrize(("method", "settings"), [("fisher", {"components": 8, "bins": 16}), ("bow", {"words": 60})])
def test_dense_methods_learn_unseen_cars_and_survive_saving(cars, tmp_path, method, settings):
    train, test = cars
    model = jaxpose.fit(train, method=method, preset="paper", **SMALL, **settings)
    model.save(tmp_path / "model")
    result = jaxpose.evaluate(jaxpose.load(tmp_path / "model"), test)
    assert result.median_error <= 12
    assert (result.predictions.azimuth % 22.5 == 0).all() == ("bins" in settings)
    np.testing.assert_allclose(result.predictions.azimuth, model.predict(test).azimuth, atol=1e-3)


def test_experiments_answer_as_fit_does(cars, tmp_path):
    folder = tmp_path / "epfl-cars"
    folder.mkdir()
    for split, samples in zip(("train", "test"), cars, strict=True):
        for index, sample in enumerate(samples):
            Image.fromarray(sample.image).save(folder / f"{split}{index}.png")
        rows = (f"{split}{index}.png,{sample.azimuth_deg},{sample.instance}" for index, sample in enumerate(samples))
        (folder / f"{split}.csv").write_text("\n".join(["image,azimuth,instance", *rows]))
    settings = SMALL | {"components": 8}
    study = Study(
        argparse.Namespace(data=tmp_path, preset="paper", settings=settings.items(), given_boxes=False, stride=1)
    )
    result = study.result(FISHER, dataclasses.replace(study.cars, bins=(16,)), 16)
    model = jaxpose.fit(cars[0], method="fisher", preset="paper", bins=16, **settings)
    np.testing.assert_array_equal(result.answer_deg, model.predict(cars[1]).azimuth)


def test_cnn_learns_and_is_differentiable_down_to_the_pixels(cars, tmp_path, assert_gradient):
    train, test = cars
    model = jaxpose.fit(train, method="cnn", backbone=resnet_file(tmp_path), layer="layer1", size=64, bins=16)
    assert jaxpose.evaluate(model, test).within(25) >= 0.6
    pixels = model.prepare(test[0].image).astype(np.float32)
    assert_gradient(lambda x: model.log_density(model.params, x, 30.0), pixels)


@pytest.mark.parametrize(
    ("method", "settings", "values"), [("fisher", {}, 322_560), ("fisher", {"levels": 1}, 15_360), ("bow", {}, 4000)]
)
def test_the_paper_preset_has_the_published_lengths(method, settings, values):
    configured, crops = methods.configure(method, settings, "paper").encoder, np.zeros((3, 192, 192, 3), np.uint8)

    def features():
        encoder = configured.fit(Params(), lambda count: crops, jax.random.key(0))
        return configured.features(Params(encoder=encoder), crops[0])

    assert jax.eval_shape(features).shape == (values,)


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("fisher", {"components": 0}, "pyramid must have"),
        ("fisher", {"components": 4096}, "pyramid must have"),
        ("fisher", {"step": 1, "size": 512}, "raise step"),
        ("bow", {"patch": 30}, "multiple of 4"),
        ("bow", {"patch": 96, "size": 64}, "fit in the crop"),
        ("cnn", {"cells": 0}, "cells"),
    ],
)
def test_bad_settings_are_named(method, settings, message):
    with pytest.raises(InputError, match=message):
        methods.configure(method, settings)


@pytest.mark.parametrize(
    ("layer", "changes", "message"),
    [
        ("pool5", {}, "one of stem, layer1"),
        ("layer1", {"layer1.0.se.fc1.weight": np.ones(1)}, "no plain ResNet"),
        ("layer1", {"layer1.0.bn2.bias": None}, "has no array 'layer1.0.bn2.bias'"),
    ],
)
def test_wrong_layers_and_weights_are_named(tmp_path, layer, changes, message):
    with pytest.raises(InputError, match=message):
        methods.configure("cnn", {"backbone": resnet_file(tmp_path, **changes), "layer": layer}).encoder.load_backbone()
