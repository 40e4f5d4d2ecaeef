import pytest

from jaxpose.records.errors import InputError
from jaxpose.runtime.outputs import check_outputs, replacing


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
