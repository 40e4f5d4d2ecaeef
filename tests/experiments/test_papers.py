import argparse
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from experiments.fenzi import shared, table1, table2
from experiments.ghodrati import table6
from jaxpose import InputError, Sample


def test_frames_of_one_car_count_as_one_draw():
    means = np.array([1.0, 3.0, 8.0])
    error = table1.standard_error(means.repeat(50), np.repeat(["a", "b", "c"], 50))
    assert error == pytest.approx(means.std(ddof=1) / np.sqrt(3))


def peak_at(azimuth_deg):
    return np.maximum(1 - np.abs(shared.ANGLES_DEG - azimuth_deg), 0)


def test_the_classifier_confines_the_answer_to_its_bin():
    scores = np.tile(2 * peak_at(170) + peak_at(350), (2, 1))
    np.testing.assert_allclose(shared.best(scores, np.array([0.0, 180.0])), [350, 170], atol=0.05)


def voc2006(folder, tags):
    (folder / "Annotations").mkdir()
    for index, tag in enumerate(tags):
        Image.new("RGB", (40, 30)).save(folder / f"{index}.png")
        box = f'Bounding box for object 1 "PAS{tag}" (Xmin, Ymin) - (Xmax, Ymax) : (2, 2) - (30, 20)'
        (folder / "Annotations" / f"{index}.txt").write_text(f'Image filename : "{index}.png"\n{box}\n')
    return argparse.Namespace(voc2006=folder, model="model", data=folder)


def test_table_2_scores_the_tagged_cars_of_voc_2006(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("jaxpose.load", lambda _: None)
    monkeypatch.setattr(shared, "scores", lambda *_: np.tile(peak_at(10), (2, 2, 1)))
    monkeypatch.setattr(shared, "epfl", lambda *_: [])
    monkeypatch.setattr(shared, "classify", lambda *_, **__: np.zeros(2))
    table2.experiment(voc2006(tmp_path, ["carFrontal", "carRear", "car", "carLeftDifficult", "cowLeft"]))
    printed = capsys.readouterr().out
    assert "on 2 cars" in printed and "| graph | 90.0 (14.49) |" in printed and "(50% right)" in printed


def test_table_2_refuses_a_folder_without_cars_before_it_fits(tmp_path):
    with pytest.raises(InputError, match="car"):
        table2.experiment(voc2006(tmp_path, ["cowLeft", "cat"]))


def test_table_6_cut_at_a_lower_ap_leaves_out_the_weakest_detections():
    labels = [Sample("a.png", 0.0)] * 4
    study = SimpleNamespace(
        pascal=lambda _: SimpleNamespace(test=None),
        samples=lambda *_: labels,
        detections=lambda _: [(Sample("a.png", score=score), labels[0]) for score in (0.2, 0.9, 0.1, 0.8)],
        result=lambda *_: SimpleNamespace(answer_deg=np.array([180.0, 0, 180, 0])),
    )
    assert table6._figures(study, "car")[:3] == pytest.approx([100, 100, 25 * (2 + 2 / 3 + 2 / 4)])
    assert table6._figures(study, "car", 60)[:3] == pytest.approx([50, 50, 50])
