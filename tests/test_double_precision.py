"""With x64 on, the kernels agree with single precision, and every method fits and answers."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpose
from jaxpose import circle, generative, rotations
from jaxpose.data import synthetic
from jaxpose.features import fisher, gmm, kmeans, pca, pyramid, sift, words
from jaxpose.heads import circular, svm, tilted

RANDOM = np.random.default_rng(0)
AZIMUTHS, PLACES = RANDOM.uniform(0, 360, 40), RANDOM.random((40, 2))
FEATURES = circular.basis(AZIMUTHS, 3) + 0.1 * RANDOM.normal(size=(40, 6))
RESNET = Path(__file__).parent / "model/released/format-1/resnet"


def peak(x):
    coefficients = circular.fit(x, AZIMUTHS)(x[0])
    return circle.maximise(lambda azimuth: circular.score(coefficients, azimuth)).azimuth_deg / 360


def refined(x):
    found = jaxpose.refine(
        lambda pair: -jnp.sum((pair - 30 - x[0, :2]) ** 2), x[1, :2], constraint=lambda pair: jnp.diff(pair) - 5
    )
    return found.pose / 30, found.converged


def margins(x):
    targets = svm.targets(AZIMUTHS, 4, suppression_deg=10.0)
    targets = targets.astype(x.dtype)
    return x @ x.T @ svm.solve(x @ x.T, targets, 0 * targets, 1.0, tolerance=1e-4).dual


def tilt(x):
    series = tilted.split(x.ravel()[: len(tilted.ANGLE_OF_OUTPUT)])
    return tilted.log_tilt(series, x[0, :2] ** 2, *rotations.to_angles(rotations.from_angles(*(30 * x[1, :3]))))


def fisher_vector(x):
    mixture = gmm.em(x, gmm.Gmm(jnp.ones(2, x.dtype) / 2, x[:2], jnp.ones_like(x[:2])), 3)
    return pyramid.join(fisher.fisher_pyramid(mixture, x + 0.1, PLACES, levels=2), root=False)


def track(x):
    fitted = generative.fit_track(jnp.asarray(AZIMUTHS, x.dtype), x, jnp.ones(40, bool), width_deg=20.0, ridge=0.1)
    return generative.predict(fitted, 33.0, width_deg=20.0)


KERNELS = {
    **{kernel.__name__: kernel for kernel in (peak, refined, margins, tilt, fisher_vector, track)},
    "words": lambda x: words.word_pyramid(kmeans.lloyd(x, x[:3], 4), x, PLACES, levels=2),
    "pca": lambda x: pca.project(pca.fit_pca(x, 2), x),
    "sift": lambda x: sift.dense_sift(jnp.tile(x, (1, 7)), sift.Grid(patch=16, step=8, scales=1)),
    "eigenvector": lambda x: generative.principal_eigenvector((x @ x.T) ** 2).vector,
}


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_kernel_agrees_in_both_modes(kernel):
    single = jax.device_get(jax.jit(KERNELS[kernel])(FEATURES))
    with jax.enable_x64():
        # Arrays that were made in single precision meet double ones too.
        for features in (FEATURES, FEATURES.astype(np.float32)):
            double = jax.jit(KERNELS[kernel])(features)
            jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=3e-3), single, double)


@pytest.fixture(scope="module", autouse=True)
def forget_double_constants():
    yield
    jax.clear_caches()


@pytest.fixture
def double():
    """The global switch, since `jax.enable_x64` does not reach the threads that prepare crops."""
    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", before)


DENSE = {"size": 64, "scales": 1, "patch": 16, "descriptors": 2000, "dimensions": 12, "levels": 2}
METHODS = {
    "rotations": {"patches": 36},
    "tuned": {"patches": 36, "tuned_blocks": 1, "steps": 60},
    "cnn": {"method": "cnn", "backbone": RESNET, "layer": "layer1", "size": 64},
    "fisher": {"method": "fisher", "components": 8, "bins": 24, **DENSE},
    "bow": {"method": "bow", "words": 60, **DENSE},
    "generative": {"method": "generative", "keypoints": 48, "size": 128, "track_views": 3},
}


@pytest.mark.parametrize("name", METHODS)
def test_a_method_fits_and_its_file_answers(name, double, tiny_backbone, tmp_path):
    train = synthetic.tumbled([0], 30, roll=(-5, 5)) if name == "rotations" else synthetic.turntable([0], 30)
    network = {} if "method" in METHODS[name] else {"backbone": tiny_backbone, "dtype": "float32", "copies": 0}
    jaxpose.fit(train, mirror="off", **METHODS[name], **network).save(tmp_path / "model")
    result = jaxpose.evaluate(jaxpose.load(tmp_path / "model"), train[::8])
    assert result.median_error < 10
    if name == "rotations":
        jax.config.update("jax_enable_x64", False)
        single = jaxpose.evaluate(jaxpose.load(tmp_path / "model"), train[::8])
        assert rotations.distance(single.predictions.rotation, result.predictions.rotation).max() < 0.2
