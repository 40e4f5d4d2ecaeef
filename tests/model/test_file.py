import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from typer.testing import CliRunner

import jaxpose
from jaxpose import InputError
from jaxpose.cli.commands import app
from jaxpose.data import synthetic
from jaxpose.model import describe, file, migration
from jaxpose.runtime import weights

CAR = synthetic.render(7, 100.0)


@pytest.fixture(scope="module")
def saved(tiny_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "toy.safetensors"
    tiny_model.save(path)
    return path


def test_a_model_comes_back_whole(tiny_model, saved):
    loaded = jaxpose.load(saved)
    assert loaded.info == tiny_model.info
    np.testing.assert_array_equal(loaded.predict(CAR).density, tiny_model.predict(CAR).density)
    assert loaded.seen(synthetic.turntable([4, 5], 24)) == 24


def test_the_backbone_may_move_but_not_change(saved, tiny_backbone, tiny_model, tmp_path):
    moved = shutil.copytree(tiny_backbone, tmp_path / "moved")
    assert jaxpose.load(saved, backbone=moved).predict(CAR).azimuth == tiny_model.predict(CAR).azimuth
    arrays = load_file(moved / "model.safetensors")
    save_file({**arrays, "layernorm.bias": arrays["layernorm.bias"] + 1}, moved / "model.safetensors")
    with pytest.raises(InputError, match="checksum"):
        jaxpose.load(saved, backbone=moved)


def test_a_file_holds_no_path_and_finds_a_folder_of_weights_beside_it(saved, tiny_backbone, tmp_path, monkeypatch):
    assert str(tiny_backbone.parent).encode() not in saved.read_bytes()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another machine"))
    moved = shutil.copy(saved, tmp_path)
    with pytest.raises(InputError, match="backbone=FOLDER"):
        jaxpose.load(moved)
    shutil.copytree(tiny_backbone, tmp_path / tiny_backbone.name)
    assert jaxpose.load(moved).predict(CAR).azimuth == jaxpose.load(saved).predict(CAR).azimuth


def test_a_hub_network_is_recorded_with_its_revision_also_for_format_1(tmp_path):
    pin = weights.PINS["facebook/dinov2-small"]
    assert describe("any")["backbone"] == {
        "id": "facebook/dinov2-small",
        "checksum": pin.checksum,
        "revision": pin.revision,
    }
    with safe_open(Path(__file__).parent / "released/format-1/vit.safetensors", "np") as released:
        arrays = file.nest({name: released.get_tensor(name) for name in released.keys()})  # noqa: SIM118
        info = json.loads(released.metadata()["jaxpose"])
    info["backbone"] = {"id": "facebook/dinov2-small", "checksum": pin.checksum}
    migration.from_format_1(arrays, info)
    assert info["backbone"] == describe("any")["backbone"]


def test_newer_foreign_missing_and_oversized_files_are_named(saved, tiny_model, tiny_backbone, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(file, "FORMAT_VERSION", 99)
        tiny_model.save(tmp_path / "newer")
    for path, message in (
        (tmp_path / "newer", "Upgrade jaxpose"),
        (tiny_backbone / "model.safetensors", "not a jaxpose model"),
        (tmp_path / "absent", "any, car, face"),
    ):
        with pytest.raises(InputError, match=message):
            jaxpose.load(path)
    monkeypatch.setattr(file, "MAX_BYTES", 100)
    with pytest.raises(InputError, match="limit"):
        jaxpose.load(saved)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(place=st.floats(0, 0.999), in_header=st.booleans(), cut=st.booleans(), bit=st.integers(0, 7))
def test_any_damage_is_an_error_or_changes_nothing(saved, place, in_header, cut, bit):
    content = bytearray(saved.read_bytes())
    index = int(place * (8 + int.from_bytes(content[:8], "little") if in_header else len(content)))
    content[index] ^= 1 << bit
    damaged = saved.with_name("damaged")
    damaged.write_bytes(content[:index] if cut else content)
    try:
        info = describe(damaged)
    except InputError as error:
        assert "damaged" in str(error)
    else:
        assert in_header and not cut and info == describe(saved)


def test_an_interrupted_save_leaves_the_previous_model(tiny_model, saved, monkeypatch):
    def interrupt(path, content):
        with path.open("wb") as output:
            output.write(content[:100])
        raise KeyboardInterrupt

    before = saved.read_bytes(), set(saved.parent.iterdir())
    monkeypatch.setattr(Path, "write_bytes", interrupt)
    with pytest.raises(KeyboardInterrupt):
        tiny_model.save(saved)
    assert (saved.read_bytes(), set(saved.parent.iterdir())) == before


@pytest.mark.parametrize("name", ["car", "face"])
def test_ready_models_are_small_and_state_their_terms(name):
    assert file.locate(name).stat().st_size <= 10e6
    assert describe(name)["category"] == name and "research" in describe(name)["terms"]


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("released/*/*.safetensors")), ids=lambda p: p.stem)
def test_released_files_still_give_their_answers(path, tmp_path):
    azimuth, confidence, runner_up, peak = json.loads((path.parent / "answers.json").read_text())[path.stem]
    model = jaxpose.load(path)
    model.save(tmp_path / "again.safetensors")
    assert describe(path)["format_version"] == 1 and jaxpose.load(tmp_path / "again.safetensors").info == model.info
    result = model.predict(path.parent / "car.png")
    assert result.azimuth[0] == pytest.approx(azimuth, abs=0.5) and result.runner_up[0] == pytest.approx(
        runner_up, abs=1
    )
    assert (result.confidence[0], result.density.max()) == pytest.approx((confidence, peak), rel=0.03)


def test_a_released_mirror_axis_becomes_an_azimuth():
    settings = describe(Path(__file__).parent / "released/format-1/cnn-symmetric.safetensors")["settings"]
    assert settings["axis_deg"] == pytest.approx(20, abs=1)


def test_a_released_file_is_described_in_full_and_serves_the_command_line(tiny_model):
    folder = Path(__file__).parent / "released/format-1"
    assert describe(folder / "vit.safetensors").keys() == {"format_version", *tiny_model.info}
    for arguments in (["info"], ["predict", folder / "car.png"]):
        command, *rest = map(str, arguments)
        result = CliRunner().invoke(app, [command, str(folder / "vit.safetensors"), *rest])
        assert result.exit_code == 0 and "azimuth" in result.stdout
