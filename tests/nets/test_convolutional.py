import jax
import numpy as np
import pytest

from jaxpose.nets import alexnet, resnet
from jaxpose.nets.convolution import Network

run = jax.jit(lambda network, pixels: network(pixels))


def picture(torch, height, width):
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    standard = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return pixels, torch.tensor(standard, dtype=torch.float32).permute(2, 0, 1)[None]


def assert_close(ours, theirs):
    expected = theirs[0].detach().numpy()
    expected = expected.transpose(1, 2, 0) if expected.ndim == 3 else expected[None, None]
    assert expected.std() > 0
    np.testing.assert_allclose(ours, expected, atol=1e-4 * np.abs(expected).max())


def timm_name(name):
    """From the names of transformers' ResNet."""
    part = name.split(".")
    convolution = part[-2] == "convolution"
    if part[0] == "embedder":
        return f"{'conv1' if convolution else 'bn1'}.{part[-1]}"
    block = f"layer{int(part[2]) + 1}.{part[4]}"
    if part[5] == "shortcut":
        return f"{block}.downsample.{0 if convolution else 1}.{part[-1]}"
    return f"{block}.{'conv' if convolution else 'bn'}{int(part[6]) + 1}.{part[-1]}"


@pytest.mark.parametrize(("kind", "last", "stage"), [("basic", "layer4", 4), ("bottleneck", "layer3", 3)])
def test_resnet_matches_pytorch(peer, kind, last, stage):
    torch, transformers = peer("torch"), peer("transformers")
    torch.manual_seed(0)
    config = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16, 24, 32], depths=[1, 2, 2, 1], layer_type=kind
    )
    oracle = transformers.ResNetModel(config).eval()
    for array in oracle.state_dict().values():
        if array.ndim == 1:
            array.uniform_(0.5, 1.5)
    weights = {timm_name(name): array.numpy() for name, array in oracle.state_dict().items()}
    pixels, tensor = picture(torch, 45, 70)
    expected = oracle(tensor, output_hidden_states=True).hidden_states[stage]
    assert_close(run(Network(resnet.layers(weights), last), pixels), expected)


def test_alexnet_matches_pytorch_on_random_weights(peer):
    torch = peer("torch")
    nn, relu, pool = torch.nn, torch.nn.ReLU(), torch.nn.MaxPool2d(3, 2)
    torch.manual_seed(0)
    # torchvision's layers in its order, which gives its names, with fewer channels.
    features = nn.Sequential(
        *(nn.Conv2d(3, 8, 11, 4, 2), relu, pool, nn.Conv2d(8, 12, 5, 1, 2), relu, pool),
        *(nn.Conv2d(12, 16, 3, 1, 1), relu, nn.Conv2d(16, 12, 3, 1, 1), relu, nn.Conv2d(12, 256, 3, 1, 1), relu, pool),
    )
    classifier = nn.Sequential(
        nn.Dropout(), nn.Linear(9216, 20), relu, nn.Dropout(), nn.Linear(20, 20), relu, nn.Linear(20, 10)
    )
    oracle = nn.ModuleDict({"features": features, "classifier": classifier}).eval()
    layers = alexnet.layers({name: array.numpy() for name, array in oracle.state_dict().items()})
    pixels, tensor = picture(torch, 224, 224)
    pool5 = run(Network(layers, "pool5"), pixels)
    assert pool5.size == 9216
    assert_close(pool5, features(tensor))
    assert_close(run(Network(layers, "fc8"), pixels), classifier(features(tensor).flatten(1)))
