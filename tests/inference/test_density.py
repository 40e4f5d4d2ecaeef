import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpose
from jaxpose import InputError, circle
from jaxpose.data import synthetic

AZIMUTHS = np.array([100.0, 190.0, 300.0])
CARS = [synthetic.render(7, azimuth) for azimuth in AZIMUTHS]


@pytest.fixture(scope="module")
def crops(tiny_model):
    return np.stack([tiny_model.prepare(car) for car in CARS])


@pytest.fixture(scope="module")
def densities(tiny_model, crops):
    return jax.jit(jax.vmap(tiny_model.density, (None, 0)))(tiny_model.params, crops)


def test_a_batch_of_densities_pairs_each_crop_with_its_own_angles(tiny_model, densities):
    expected, at = tiny_model.predict(CARS).density, jax.jit(jaxpose.Density.log_azimuth)
    angles = AZIMUTHS.astype(int)[:, None] + np.array([[0, 5]])
    np.testing.assert_allclose(np.exp(at(densities, angles)), np.take_along_axis(expected, angles, 1), atol=1e-4)
    np.testing.assert_allclose(np.exp(at(densities, 100)), expected[:, 100], atol=1e-4)
    with pytest.raises(InputError, match="batch of 3"):
        densities.log_azimuth(circle.GRID_DEG)


def test_views_at_known_turns_fuse_into_one_azimuth(tiny_model, densities):
    found = jaxpose.refine(lambda first: densities.log_azimuth(first + AZIMUTHS - 100).sum(), space=circle.Circle())
    turned = [np.roll(row, 100 - int(a)) for row, a in zip(tiny_model.predict(CARS).density, AZIMUTHS, strict=True)]
    assert found.converged and circle.distance(found.pose, np.prod(turned, axis=0).argmax()) < 0.6


def test_anything_but_one_prepared_crop_is_refused_with_the_remedy(tiny_model, crops):
    for wrong in (crops, crops[:1], list(crops), CARS[0], "car.jpg"):
        with pytest.raises(InputError, match=r"one crop.*jax\.vmap"):
            tiny_model.log_density(tiny_model.params, wrong, 30.0)
    with pytest.raises(InputError, match="one crop"):
        jax.jit(tiny_model.answer)(tiny_model.params, crops)


def test_load_gives_the_network_the_dtype_that_is_asked_for(tiny_model, crops, tmp_path):
    tiny_model.save(tmp_path / "model.safetensors")
    for dtype in ("bfloat16", "float32"):
        model = jaxpose.load(tmp_path / "model.safetensors", dtype=dtype)
        program = jax.make_jaxpr(model.log_density)(model.params, jnp.asarray(crops[0], float), 30.0)
        assert ("bf16" in str(program)) == (dtype == "bfloat16")
