import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxpose.data import synthetic
from jaxpose.methods.patches import load_dinov2
from jaxpose.nets import integers, transformer
from jaxpose.nets.integers import ByteDense
from jaxpose.nets.transformer import Dense


def gap(ours, expected):
    return np.linalg.norm(ours - expected) / np.linalg.norm(expected)


@pytest.fixture
def layer():
    random = np.random.default_rng(0)
    return Dense(*(jnp.array(random.normal(size=shape), jnp.float32) for shape in ((32, 8), (8,))))


@pytest.mark.parametrize("lowest", [None, -0.171])
def test_each_token_is_rounded_by_its_own_range(layer, lowest):
    x = np.random.default_rng(1).normal(size=(2, 3, 32)).astype(np.float32) * np.float32([0, 1, 1000])[None, :, None]
    x = jnp.array(x.clip(lowest))
    ours = jax.jit(jax.vmap(ByteDense(layer, lowest)))(x)
    for token, expected in zip(ours.reshape(6, 8), layer(x.reshape(6, 32)), strict=True):
        assert gap(token, expected) < 0.03
    np.testing.assert_allclose(ByteDense(layer, lowest)(x[1]), ours[1], rtol=1e-4, atol=1e-4)


def test_derivatives_are_those_of_the_plain_layer_and_kernels_can_be_batched(layer):
    x = jax.random.normal(jax.random.key(0), (3, 32))

    def outputs(kind):
        return lambda x, kernel: kind(Dense(kernel, layer.bias[...]))(x)

    plain, rounded, point = outputs(lambda layer: layer), outputs(ByteDense), (x, layer.kernel[...])
    for derivative in (jax.jacfwd, jax.jacrev):
        ours, expected = (jax.jit(derivative(function, (0, 1)))(*point) for function in (rounded, plain))
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), ours, expected)
    both = jax.jit(jax.vmap(rounded, (None, 0)))(x, jnp.stack([-point[1], point[1]]))
    assert gap(both[1], plain(*point)) < 0.03


def test_the_rounded_network_keeps_its_tokens_and_leaves_the_original_alone(pretrained):
    net = load_dinov2(str(pretrained("facebook/dinov2-small")))[0]
    x = jax.jit(lambda net: net.embed(synthetic.render(0, 40.0, size=(112, 84))))(net)
    rounded = integers.in_bytes(net)
    assert integers.in_bytes(rounded) is rounded
    assert 0 < gap(*(net.norm(transformer.run(list(kind.blocks), x)) for kind in (rounded, net))) < 0.12


@pytest.mark.skipif(not integers.are_fastest(), reason="needs VNNI")
def test_xla_has_a_kernel_for_the_bytes():
    """Were it to widen them instead, the default would be ten times slower than bfloat16."""
    layer = ByteDense(Dense(jnp.ones((384, 384)), jnp.ones(384)))
    program = jax.jit(lambda layer, x: layer(x)).lower(layer, jnp.ones((144, 384))).compile().as_text()
    assert "s8[384,384]" in program
    assert "s32[384,384]" not in program


def test_the_rough_gelu_is_near_the_exact_one_far_out_too():
    x = jnp.concatenate([jnp.linspace(-8, 8, 1001), jnp.array([-300.0, 300.0])])
    np.testing.assert_allclose(transformer.rough_gelu(x), transformer.gelu(x), atol=6e-4, rtol=1e-5)
    assert transformer.rough_gelu(x).min() > integers._LOWEST_ACTIVATION
