import os
import resource
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from jaxpose.records.errors import InputError
from jaxpose.runtime import caches
from jaxpose.runtime.growing import GrowingFile
from jaxpose.runtime.outputs import check_outputs, claimed, replacing


def test_an_input_is_known_by_any_of_its_names(tmp_path):
    table = tmp_path / "train.csv"
    table.write_text("labels")
    (tmp_path / "soft.csv").symlink_to(table)
    (tmp_path / "hard.csv").hardlink_to(table)
    for name in ("train.csv", "soft.csv", "hard.csv", "new/../train.csv"):
        with pytest.raises(InputError, match="is an input"):
            check_outputs([tmp_path / name], [table])


def test_outputs_that_cannot_all_be_written(tmp_path):
    (tmp_path / "file").touch()
    for names, reason in [(["."], "a folder"), (["file/a"], "a file"), (["a", "a"], "Two"), (["a", "a/b"], "Two")]:
        with pytest.raises(InputError, match=reason):
            check_outputs([tmp_path / name for name in names])


def test_an_interrupted_write_leaves_the_previous_file_alone(tmp_path):
    path = tmp_path / "model"
    path.write_text("previous")
    with pytest.raises(KeyboardInterrupt), replacing(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["previous"]


def write(path, text, **options):
    with replacing(path, **options) as draft:
        draft.write_text(text)


@pytest.mark.parametrize("attributes", [True, False])
def test_only_own_unchanged_output_is_replaced(tmp_path, monkeypatch, attributes):
    if not attributes:
        monkeypatch.delattr(os, "setxattr", raising=False)
    monkeypatch.chdir(tmp_path)
    write(Path("results/own"), "one")
    monkeypatch.chdir("results")
    check_outputs([Path("own")])
    write(Path("edited"), "one")
    Path("edited").write_text("two")
    write(Path("labels"), "one")
    write(Path("labels"), "one", replaceable=False)
    Path("foreign").write_text("one")
    for name in ("edited", "labels", "foreign"):
        with pytest.raises(InputError, match="overwrite=True"):
            check_outputs([Path(name)])
        check_outputs([Path(name)], overwrite=True)
    assert len(list(Path().iterdir())) == 4
    with pytest.raises(InputError, match="is an input"):
        check_outputs([Path("own")], [Path("own")], overwrite=True)


def test_a_released_model_may_be_replaced_but_no_other_network():
    released = Path(__file__).parents[1] / "model/released/format-1"
    check_outputs([released / "vit.safetensors"])
    with pytest.raises(InputError, match="overwrite"):
        check_outputs([released / "backbone/model.safetensors"])


def test_one_run_at_a_time_has_an_output(tmp_path):
    with claimed(tmp_path / "a"), claimed(tmp_path / "b"):
        second = claimed(tmp_path / "new/../a")
        with pytest.raises(InputError, match="Another run"), second:
            pass
    with claimed(tmp_path / "a"):
        assert not any(tmp_path.iterdir())


def test_a_killed_runs_draft_goes_and_a_living_runs_stays(tmp_path):
    program = f"""
import os, pathlib
from jaxpose.runtime.outputs import replacing
with replacing(pathlib.Path({str(tmp_path)!r}, "a.mp4")) as draft:
    draft.touch()
    os._exit(0)"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert any(tmp_path.iterdir())
    with replacing(tmp_path / "b.mp4") as living:
        living.touch()
        check_outputs([tmp_path / "c.mp4"])
        assert list(tmp_path.iterdir()) == [living]


def test_a_full_disk_names_the_file_and_leaves_whole_rows(tmp_path):
    table, limits = tmp_path / "table", resource.getrlimit(resource.RLIMIT_FSIZE)
    row = b"x" * 2**24
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(row) + 9, limits[1]))
    try:
        with closing(GrowingFile(table, {})) as file, pytest.raises(OSError, match="/table"):
            file.write(row)
            file.write(row)
        with pytest.raises(OSError, match="/picture"), replacing(tmp_path / "picture") as draft:
            draft.write_bytes(2 * row)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.stat().st_size for path in tmp_path.iterdir()] == [len(row)]
    check_outputs([table])


def test_a_damaged_cache_entry_is_computed_again():
    assert caches.cached("test", "key", lambda: np.arange(3)).tolist() == [0, 1, 2]
    assert caches.cached("test", "key", pytest.fail).tolist() == [0, 1, 2]
    (entry,) = caches.folder("test").iterdir()
    for length in (140, 20, 0):
        os.truncate(entry, length)
        assert caches.cached("test", "key", lambda: np.arange(4)).tolist() == [0, 1, 2, 3]


def test_a_truncated_compiled_program_heals_in_silence(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    environment["XDG_CACHE_HOME"] = str(tmp_path)
    program = "from jaxpose.runtime import compiled; compiled.keep_programs(); import jax; jax.jit(abs)(1.0)"

    def run():
        return subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, check=True).stderr

    run()
    (entry,) = tmp_path.glob("jaxpose/compiled/*abs*-cache")
    os.truncate(entry, 10)
    assert b"cache" not in run()
    assert entry.stat().st_size > 100
