import errno
import importlib
import os
import shutil
import subprocess
import sys

import huggingface_hub as hub
import pytest
from huggingface_hub import errors
from huggingface_hub.utils import hf_raise_for_status

from jaxpose.records.errors import InputError
from jaxpose.runtime import weights

PINNED, OTHER = "a" * 40, "b" * 40
# The hub's client has changed its HTTP library between releases.
http = importlib.import_module(errors.Response.__module__.partition(".")[0])


@pytest.fixture
def cache(tmp_path, monkeypatch, tiny_backbone):
    """An empty hub cache with no network, and a function that adds the tiny network to it."""

    def offline(*arguments, **options):
        raise ConnectionError

    def add(name, commit, *, main=False):
        folder = tmp_path / f"models--{name.replace('/', '--')}"
        shutil.copytree(tiny_backbone, folder / "snapshots" / commit)
        if main:
            (folder / "refs").mkdir(exist_ok=True)
            (folder / "refs/main").write_text(commit)

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(hub, "hf_hub_download", offline)
    checksum = weights.checksum(weights.read(str(tiny_backbone)))
    monkeypatch.setitem(weights.PINS, "us/tiny", weights.Pin(PINNED, checksum, 1))
    return add


def test_a_change_on_the_hub_does_not_move_a_pinned_network(cache):
    cache("us/tiny", PINNED)
    cache("us/tiny", OTHER, main=True)
    assert weights.locate("us/tiny").parent.name == weights.resolve("us/tiny") == PINNED
    assert weights.locate(weights.at("us/tiny", OTHER)).parent.name == OTHER


def test_the_pin_is_what_is_downloaded(cache, monkeypatch):
    monkeypatch.setattr(hub, "hf_hub_download", lambda name, file, revision: f"{revision}/{file}")
    assert weights.locate("us/tiny", "config.json").parent.name == PINNED


def test_another_cached_commit_serves_offline_only_with_the_same_weights(cache, monkeypatch):
    cache("us/tiny", OTHER, main=True)
    assert weights.config("us/tiny")["model_type"] == "dinov2"
    assert weights.resolve("us/tiny") == PINNED
    monkeypatch.setitem(weights.PINS, "us/tiny", weights.Pin(PINNED, "other weights", 1))
    with pytest.raises(InputError, match=f"offline.*--revision {PINNED}"):
        weights.read("us/tiny")


def test_revisions_of_other_sources(cache, tiny_backbone):
    cache("them/net", OTHER, main=True)
    assert weights.resolve("them/net") == OTHER
    assert weights.resolve(str(tiny_backbone)) is None
    assert weights.at(str(tiny_backbone), OTHER) == str(tiny_backbone)
    assert weights.revision_for("us/tiny", weights.PINS["us/tiny"].checksum) == PINNED
    assert weights.revision_for("us/tiny", "older weights") == "main"


def test_a_new_process_finds_the_cache_offline(cache, tmp_path):
    cache("them/net", OTHER, main=True)
    program = "from jaxpose.runtime import weights; print(weights.resolve('them/net'))"
    environment = os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment, text=True).strip() == OTHER


def test_a_pin_has_its_checksum(pretrained):
    name = "facebook/dinov2-small"
    assert weights.checksum(weights.read(str(pretrained(name)))) == weights.PINS[name].checksum


def reply(status, code=""):
    """What the client raises for this reply from the hub."""
    request = http.Request("HEAD", "https://huggingface.co/them/net/resolve/main/model.safetensors")
    with pytest.raises(errors.HfHubHTTPError) as caught:
        hf_raise_for_status(http.Response(status, headers={"X-Error-Code": code}, request=request))
    return caught.value


def wrapped(cause):
    error = errors.LocalEntryNotFoundError("not in the cache")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (lambda: wrapped(reply(429)), "limiting the rate"),
        (lambda: reply(429), "limiting the rate"),
        (lambda: reply(401, "GatedRepo"), "gated"),
        (lambda: reply(401), "Check the name"),
        (lambda: reply(404, "RepoNotFound"), "Check the name"),
        (lambda: reply(404, "RevisionNotFound"), "no revision"),
        (lambda: reply(404, "EntryNotFound"), "has no model.safetensors"),
        (lambda: wrapped(reply(503)), "Try again later"),
        (lambda: wrapped(http.ConnectError("no route")), "could not be reached"),
        (lambda: OSError(errno.ENOSPC, "No space left"), "could not be saved"),
    ],
)
def test_a_failed_download_names_its_cause(cache, monkeypatch, error, message):
    def download(*arguments, **options):
        raise error()

    monkeypatch.setattr(hub, "hf_hub_download", download)
    with pytest.raises(InputError, match=message):
        weights.read("them/net")


def test_a_missing_folder_is_not_looked_for_on_the_hub(cache):
    with pytest.raises(InputError, match="neither a folder"):
        weights.read("/moved/away/backbone")
