import dataclasses
import json
import re
import sys
import types
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image
from starlette.testclient import TestClient
from typer.testing import CliRunner

import jaxpose
from jaxpose import InputError, circle
from jaxpose.cli import app
from jaxpose.data import synthetic
from jaxpose.inference import export_rules
from jaxpose.nets import merging
from jaxpose.nets.convolution import max_pool

RELEASED = Path(__file__).parents[1] / "model/released/format-1"
PAGE = (Path(__file__).parents[2] / "docs/export.md").read_text()
RECIPE, SERVICE, JAX_RECIPE = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
PICTURES = [synthetic.render(7 + index, 10 + 67.0 * index) for index in range(5)]


@pytest.fixture(scope="module")
def opened(peer):
    """Open a file, which must be valid ONNX with none but standard operators."""
    peer("jax2onnx")
    onnx, onnxruntime = peer("onnx"), peer("onnxruntime")

    def session(path):
        onnx.checker.check_model(path)
        assert [opset.domain for opset in onnx.load(path).opset_import] == [""]
        return onnxruntime.InferenceSession(path)

    return session


@pytest.fixture(scope="module")
def framed(tiny_model):
    """With a margin, bars and terms."""
    method = tiny_model.method.replace(context=0.08, keep_shape=0.4)
    return dataclasses.replace(tiny_model, method=method, card=dataclasses.replace(tiny_model.card, terms="Für alle."))


@pytest.fixture(scope="module")
def exported(opened, framed, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "model.onnx"
    framed.export(path)
    return path


@pytest.fixture
def pose(exported, monkeypatch):
    """The page's recipe, as a module."""
    monkeypatch.chdir(exported.parent)
    monkeypatch.setitem(sys.modules, "pose", module := types.ModuleType("pose"))
    exec(RECIPE, vars(module))
    return module


def released(name):
    return jaxpose.load(
        RELEASED / f"{name}.safetensors", backbone=RELEASED / ("resnet" if "cnn" in name else "backbone")
    )


def run(session, model, pictures=PICTURES):
    outputs = session.run(None, {"crop": np.stack([model.prepare(picture) for picture in pictures])})
    return dict(zip((output.name for output in session.get_outputs()), outputs, strict=True))


def assert_agrees(session, model):
    theirs, own = run(session, model), model.predict(PICTURES, detect=False)
    for name, values in theirs.items():
        if name in ("azimuth", "elevation", "roll", "runner_up"):
            # The runner-up is a point of the grid, so rounding can tip it to the next.
            assert circle.distance(values, getattr(own, name)).max() <= (1 if name == "runner_up" else 0.1), name
        else:
            np.testing.assert_allclose(values, getattr(own, name), atol=1e-3, equal_nan=False, err_msg=name)
    return list(theirs)


@pytest.mark.parametrize("name", ["vit", "vit-tuned", "cnn-symmetric"])
def test_bins_adapters_convolutions_and_symmetry_agree_with_jaxpose(opened, name, tmp_path):
    model = released(name)
    model.export(tmp_path / "model.onnx")
    names = assert_agrees(opened(tmp_path / "model.onnx"), model)
    assert names == ["azimuth", "confidence", "density", "runner_up", "runner_up_mass"]


def test_a_symmetric_model_with_no_roll_and_an_unlabelled_side_agrees(opened, tiny_backbone, tmp_path):
    views = [s for s in synthetic.tumbled(range(3), 30, roll=(0, 0)) if s.azimuth_deg % 180 < 90]
    level = [dataclasses.replace(sample, roll_deg=None) for sample in views]
    model = jaxpose.fit(level, backbone=tiny_backbone, copies=0, mirror="off", symmetry=2, dtype="float32")
    assert model.calibration.gaps is not None
    model.export(tmp_path / "model.onnx")
    assert assert_agrees(opened(tmp_path / "model.onnx"), model)[5:] == ["elevation"]


def test_any_agrees_in_all_three_angles(opened, pretrained, tmp_path):
    pretrained("facebook/dinov2-small")
    model = jaxpose.load("any", dtype="float32")
    model.export(tmp_path / "any.onnx")
    session = opened(tmp_path / "any.onnx")
    assert assert_agrees(session, model)[-3:] == ["elevation", "roll", "rotation_confidence"]
    assert json.loads(session.get_modelmeta().custom_metadata_map["sources"]) == model.info["sources"] != []


def test_a_model_that_merges_tokens_agrees(opened, tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr(merging, "BEFORE_BLOCKS", (0,))
    model = dataclasses.replace(tiny_model, method=tiny_model.method.replace(merge=0.2))
    model.export(tmp_path / "model.onnx")
    assert_agrees(opened(tmp_path / "model.onnx"), model)
    assert not np.allclose(model.predict(PICTURES).azimuth, tiny_model.predict(PICTURES).azimuth, atol=0.01)


def test_the_file_stands_alone_and_opens_quietly(opened, exported, framed, tiny_backbone, capfd):
    session = opened(exported)
    assert capfd.readouterr().err == "" and list(exported.parent.iterdir()) == [exported]
    assert all(str(folder).encode() not in exported.read_bytes() for folder in (tiny_backbone.parent, sys.prefix))
    (crop,) = session.get_inputs()
    assert (crop.name, crop.type, crop.shape) == (
        "crop",
        "tensor(uint8)",
        ["batch", *framed.prepare(PICTURES[0]).shape],
    )
    assert session.get_outputs()[2].shape == ["batch", 360]
    assert_agrees(session, framed)


def test_a_model_in_bfloat16_gives_the_float32_file(opened, exported, framed, tmp_path):
    framed.save(tmp_path / "model.safetensors")
    jaxpose.load(tmp_path / "model.safetensors", dtype="bfloat16").export(tmp_path / "model.onnx")
    rounded, exact = (run(opened(path), framed)["density"] for path in (tmp_path / "model.onnx", exported))
    np.testing.assert_allclose(rounded, exact, atol=1e-7)


@pytest.mark.parametrize("name", ["vit-tuned", "cnn"])
def test_int8_holds_every_kernel_in_bytes_stays_close_and_ignores_the_batch(opened, peer, name, tmp_path):
    model, path, onnx = released(name), tmp_path / "model.onnx", peer("onnx")
    model.export(path, int8=True)
    leaves = jax.tree.leaves_with_path(model.params.backbone)
    kernels = [leaf.shape for keys, leaf in leaves if "kernel" in jax.tree_util.keystr(keys)]
    stored = [tuple(t.dims) for t in onnx.load(path).graph.initializer if t.data_type == onnx.TensorProto.INT8]
    assert sorted(stored) == sorted(kernels)
    together, alone = (run(opened(path), model, pictures) for pictures in (PICTURES, PICTURES[:1]))
    assert np.median(circle.distance(together["azimuth"], model.predict(PICTURES).azimuth)) < 1
    np.testing.assert_allclose(alone["density"][0], together["density"][0], atol=1e-6)


@pytest.mark.parametrize("padding", [0, 1])
def test_respelled_pooling_is_exact(padding):
    def pool(x):
        return max_pool(x, padding=padding)

    x = np.random.default_rng(0).normal(size=(8, 11, 2)).astype(np.float32) - 3
    np.testing.assert_array_equal(jax.jit(export_rules.respelled(pool))(x), jax.jit(pool)(x))


def test_the_pages_recipe_cuts_and_answers_as_jaxpose_does(pose, framed):
    noise = np.random.default_rng(0).integers(256, size=(500, 700, 3), dtype=np.uint8)
    # Large, small, tall, wide, and over each edge.
    for box in [
        (50.5, 40.2, 650, 460),
        (300, 200, 330, 224),
        (100, 10, 120, 490),
        (10, 100, 690, 130),
        (-80, -30, 200, 150),
        (600, 400, 790, 560),
    ]:
        np.testing.assert_array_equal(pose.cut(noise, box), framed.prepare(noise, box))
    boxes = [(10, 5, 180, 120), (30, 20, 150, 128)]
    own = [framed.predict(PICTURES[1], [box]).azimuth[0] for box in boxes]
    assert pose.predict(PICTURES[1], boxes)["azimuth"] == pytest.approx(own, abs=0.1)
    assert pose.predict(PICTURES[1], [])["density"].shape == (0, 360)
    assert pose.meta["terms"] == "Für alle."
    assert sorted(pose.meta) == sorted(re.findall(r"`(\w+)`(?=[^|\n]*\|[^|\n]*\|\n)", PAGE.split("| key |")[1]))


def test_the_pages_service_answers_and_refuses_bad_requests(pose, framed, tmp_path):
    exec(SERVICE, service := {})
    Image.fromarray(PICTURES[2]).save(tmp_path / "car.png")
    client, body = TestClient(service["app"]), (tmp_path / "car.png").read_bytes()
    own = framed.predict(PICTURES[2], [(10, 5, 180, 120)]).azimuth[0]
    assert client.post("/pose?box=10,5,180,120", content=body).json()["azimuth"] == pytest.approx(own, abs=0.1)
    for box, content in (("", b""), ("", b"text"), ("1,2", body), ("500,0,600,50", body)):
        assert client.post(f"/pose?box={box}", content=content).status_code == 400


def test_jax_export_survives_serialisation(opened, tiny_model, tmp_path, monkeypatch):
    picture = synthetic.render(7, 100.0, size=(420, 320))
    Image.fromarray(picture).save(tmp_path / "street.jpg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(jaxpose, "load", lambda *_, **__: tiny_model)
    exec(JAX_RECIPE, page := {})
    assert page["azimuth"] == pytest.approx(tiny_model.predict("street.jpg", [(40, 60, 380, 290)]).azimuth, abs=0.1)
    named = jax.export.export(jax.jit(lambda crop: tiny_model.answer(tiny_model.params, crop)))(page["crop"])
    assert jax.export.deserialize(named.serialize()).out_tree == named.out_tree


def test_the_command_keeps_a_file_that_is_not_its_own(opened, tmp_path):
    out = tmp_path / "model.onnx"
    out.write_text("another network")
    call = ["export", str(RELEASED / "cnn.safetensors"), "--backbone", str(RELEASED / "resnet"), "--out", str(out)]
    refused = CliRunner().invoke(app, call)
    assert refused.exit_code == 2 and "--overwrite" in refused.stderr and out.read_text() == "another network"
    assert CliRunner().invoke(app, [*call, "--overwrite", "--int8"]).exit_code == 0
    assert opened(out).get_modelmeta().custom_metadata_map["precision"] == '"int8"'


@pytest.mark.parametrize(
    ("name", "out", "message"),
    [("fisher", "a.onnx", "--method vit"), ("generative", "a.onnx", "cannot be exported"), ("cnn", "a.csv", ".onnx")],
)
def test_the_command_refuses_other_methods_and_names(name, out, message, tmp_path):
    result = CliRunner().invoke(app, ["export", str(RELEASED / f"{name}.safetensors"), "--out", str(tmp_path / out)])
    assert result.exit_code == 2 and message in result.stderr and not any(tmp_path.iterdir())


def test_a_missing_extra_is_named(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "jax2onnx", None)
    with pytest.raises(InputError, match=r"needs jax2onnx.*\[export\]"):
        tiny_model.export(tmp_path / "model.onnx")
