import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxpose.data import synthetic
from jaxpose.detection import prompts
from jaxpose.detection.owl import WEIGHTS as DETECTOR
from jaxpose.methods.patches import load_dinov2
from jaxpose.nets import adapters, dinov2, owlvit, transformer
from jaxpose.runtime import weights


def standardised(torch, pixels, mean, deviation):
    return torch.tensor((pixels / 255 - mean) / deviation, dtype=torch.float32).permute(2, 0, 1)[None]


@pytest.mark.parametrize("name", ["facebook/dinov2-small", "facebook/dinov2-base"])
def test_dinov2_tokens_agree_with_transformers(name, peer, pretrained):
    torch, reference = peer("torch"), peer("transformers").Dinov2Model.from_pretrained(pretrained(name))
    pixels = synthetic.render(0, 40.0, size=(112, 84))
    with torch.no_grad():
        tokens = reference(standardised(torch, pixels, dinov2.IMAGENET_MEAN, dinov2.IMAGENET_DEVIATION))[0]
    expected = tokens[0, 1:].numpy().reshape(6, 8, -1)
    run = jax.jit(lambda net: net(pixels))
    np.testing.assert_allclose(run(load_dinov2(name, "float32")[0]), expected, atol=2e-3)
    if name.endswith("small"):
        assert np.linalg.norm(run(load_dinov2(name, "bfloat16")[0]) - expected) < 0.03 * np.linalg.norm(expected)


def test_owlvit_agrees_with_transformers(peer, pretrained):
    torch, transformers, folder = peer("torch"), peer("transformers"), pretrained(DETECTOR)
    texts = ["a car", "The INTERIOR of a  café's 4x4", "a close-up of a part of an owl"]
    tokens = transformers.AutoTokenizer.from_pretrained(DETECTOR)(
        texts, padding="max_length", max_length=16, return_tensors="pt"
    )
    np.testing.assert_array_equal(prompts.tokenise(DETECTOR, texts), tokens["input_ids"])

    pixels = synthetic.render(0, 40.0, size=(768, 768))
    with torch.no_grad():
        expected = transformers.OwlViTForObjectDetection.from_pretrained(folder)(
            pixel_values=standardised(torch, pixels, owlvit.CLIP_MEAN, owlvit.CLIP_DEVIATION), **tokens
        )
    embeddings = prompts.embeddings(DETECTOR, texts)
    np.testing.assert_array_equal(prompts.embeddings(DETECTOR, texts), embeddings)
    tower = owlvit.ImageTower(weights.read(DETECTOR), weights.config(DETECTOR))
    boxes, logits = jax.jit(lambda tower: tower(pixels, embeddings))(tower)
    centres, sides = np.split(expected.pred_boxes[0].numpy(), 2, axis=1)
    np.testing.assert_allclose(boxes, np.hstack([centres - sides / 2, centres + sides / 2]), atol=1e-3)
    np.testing.assert_allclose(logits, expected.logits[0], atol=2e-2)


def test_a_blank_adapter_changes_neither_the_output_nor_the_gradient(tiny_backbone):
    block = load_dinov2(str(tiny_backbone), "float32")[0].blocks[0]
    adapter, x = adapters.blank(block, 4, jax.random.key(0)), jax.random.normal(jax.random.key(1), (5, 32))
    plain = jax.jit(jax.value_and_grad(lambda x: jnp.sum(block(x) ** 2)))(x)
    changed = jax.jit(jax.value_and_grad(lambda x: jnp.sum(adapters.run(block, adapter, x) ** 2)))(x)
    for ours, expected in zip(changed, plain, strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-4, atol=1e-4)


def test_a_tuned_block_and_its_gradients_equal_those_of_the_merged_one(tiny_backbone):
    net = load_dinov2(str(tiny_backbone), "float32")[0]
    random = np.random.default_rng(0)
    adapter = adapters.blank(net.blocks[0], 4, jax.random.key(0))
    adapter = jax.tree.map(lambda x: jax.device_put(random.normal(0, 0.2, x.shape).astype(np.float32)), adapter)
    x = random.normal(size=(2, 5, 32)).astype(np.float32)

    def tuned(adapter, x):
        return jnp.sum(adapters.run(net.blocks[0], adapter, x) ** 2)

    def merged(net, adapter, x):
        return jnp.sum(jax.vmap(adapters.merged(net, {"0": adapter}).blocks[0])(x) ** 2)

    before = np.array(net.blocks[0].query.kernel[...])
    ours = jax.jit(jax.value_and_grad(tuned, (0, 1)))(adapter, x)
    expected = jax.jit(jax.value_and_grad(merged, (1, 2)))(net, adapter, x)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4 * np.abs(b).max()), ours, expected)
    # The merged copy leaves the network as it was, and has forward-mode derivatives.
    _, slope = jax.jit(lambda net, x: jax.jvp(lambda x: merged(net, adapter, x), (x,), (x,)))(net, x)
    np.testing.assert_allclose(slope, np.sum(expected[1][1] * x), rtol=1e-3)
    adapters.merged(net, {"0": adapter})
    np.testing.assert_array_equal(net.blocks[0].query.kernel[...], before)


def test_fused_attention_has_the_plain_ones_values_and_derivatives(monkeypatch):
    inputs = tuple(jax.random.normal(jax.random.key(0), (3, 2, 5, 2, 8)))
    fused = jax.nn.dot_product_attention

    def like_cudnn(*operands, implementation):
        """XLA's kernel, but with no derivative of its own."""
        return jax.lax.stop_gradient(fused(*operands, implementation=implementation))

    def results():
        mix = jax.vmap(lambda *operands: transformer.attention(*operands, jnp.bfloat16, causal=False))
        gradient = jax.grad(lambda inputs: jnp.sum(mix(*inputs) ** 2))
        return jax.jit(lambda inputs: (mix(*inputs), jax.jvp(mix, inputs, inputs[::-1])[1], *gradient(inputs)))(inputs)

    monkeypatch.setattr(transformer, "fused_kernel", lambda dtype, width: None)
    plain = results()
    monkeypatch.setattr(transformer, "fused_kernel", lambda dtype, width: "xla")
    monkeypatch.setattr(jax.nn, "dot_product_attention", like_cudnn)
    ours = results()
    assert not np.array_equal(ours[0], plain[0])
    np.testing.assert_allclose(ours, plain, atol=0.03)
