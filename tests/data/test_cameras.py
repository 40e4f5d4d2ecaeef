import json
import math
from pathlib import Path

import cv2
import numpy as np
import pytest

from jaxpose.data.cameras import read_camera
from jaxpose.data.kitti_results import KittiFolder
from jaxpose.data.sources import read_sources
from jaxpose.inference.extras import extras, named_view
from jaxpose.records.errors import InputError
from jaxpose.records.predictions import Row
from jaxpose.records.samples import Sample

NUMBERS = (700, 710, 320, 240)
MATRIX = np.array([[700.0, 0, 320], [0, 710, 240], [0, 0, 1]])
PICTURE = np.zeros((480, 640, 3), np.uint8)
PROJECTION = "7.0e+02 0 320 44.8 0 710 240 0.2 0 0 1 0.003"
OTHER = "500 0 300 0 0 500 200 0 0 0 1 0"


@pytest.mark.parametrize("given", ["700,710,320,240", "700, 710, 320, 240", NUMBERS, MATRIX])
def test_numbers(given):
    assert read_camera(given)(PICTURE) == NUMBERS


@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json"])
def test_opencvs_files_follow_the_size_of_the_picture(tmp_path, suffix):
    path = tmp_path / f"camera{suffix}"
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for name, value in {"image_width": 640, "image_height": 480, "camera_matrix": MATRIX, "D": np.zeros(5)}.items():
        storage.write(name, value)
    storage.release()
    camera_of = read_camera(path)
    assert camera_of(PICTURE) == NUMBERS
    assert camera_of(PICTURE[::2, ::2]) == (350, 355, 160, 120)
    with pytest.raises(InputError, match="640 by 480"):
        camera_of(PICTURE[:360])


@pytest.mark.parametrize(
    "text",
    [
        f"P0: {OTHER}\r\nP2: {PROJECTION} \r\nR0_rect: 1 0 0 0 1 0 0 0 1\r\n",
        f"calib_time: 09-Jan-2012 13:57:47\nP_rect_00: {OTHER}\nK_02: 1 0 0 0 1 0 0 0 1\nP_rect_02: {PROJECTION}\n",
        f"%YAML:1.0\n---\ncameraMatrix: !!opencv-matrix\n   rows: 3\n   data: {MATRIX.ravel().tolist()}\n",
        f"camera_name: ros\ncamera_matrix:\n  rows: 3\n  cols: 3\n  data: {MATRIX.ravel().tolist()}\n",
        json.dumps({"mtx": MATRIX.tolist()}, indent="\t"),
        '\ufeff{"cx": 320, "cy": 240, "fx": 700, "fy": 710}',
    ],
)
def test_other_files(tmp_path, text):
    (tmp_path / "calibration").write_bytes(text.encode())
    assert read_camera(str(tmp_path / "calibration"))(PICTURE) == NUMBERS


def test_a_folder_gives_each_picture_its_camera(tmp_path):
    (tmp_path / "1.txt").write_text(f"P2: {PROJECTION}\nP3: {OTHER}\n")
    (tmp_path / "2.txt").write_text(f"P2: {OTHER}\n")
    camera_of = read_camera(tmp_path)
    assert [camera_of(Path(name)).fx for name in ("image_2/1.png", "image_3/1.png", "2.png")] == [700, 500, 500]
    row = extras(tmp_path)(Row(Sample(Path("3.png")), 0, box=(0, 0, 9, 9), azimuth=0))
    assert row.status == "error" and "3.png" in row.error


@pytest.mark.parametrize("given", ["700,320,240", "missing.yml", "700,700,nan,2", "0.9,1.2,0.5,0.5", MATRIX.T, "", {}])
def test_what_is_no_camera(given):
    with pytest.raises(InputError):
        read_camera(given)


@pytest.mark.parametrize("content", [b"", b"\x89PNG\0\xff", b"<a", b"{", b"a: [", b"P2: 1 2 3", b"K: {rows: 3}"])
def test_what_is_no_calibration_file(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError, match="file"):
        read_camera(tmp_path / "file")


def test_kitti_lines(tmp_path):
    sample = Sample(Path("000007.png"))
    # A car 45 degrees right of the axis that drives along it: the camera sees it turned toward image left.
    car = Row(sample, 0, box=(1000, 10, 1040, 30), azimuth=135, confidence=0.5)
    folder = KittiFolder(tmp_path, [sample], "car")
    folder.write([extras(NUMBERS)(car), car])
    folder.write([Row(Sample(Path("empty.png")), 1, "no_object")])
    folder.write([Row(Sample(Path("torn.png")), 2, "error")])
    start = "Car -1 -1 -2.3562 1000.00 10.00 1040.00 30.00 -1 -1 -1 -1000 -1000 -1000"
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "000007.txt": f"{start} -1.5708 0.5000\n{start} -10 0.5000\n",
        "empty.txt": "",
    }


def test_kittis_own_alpha_gives_its_rotation_y(tmp_path, shared_data):
    root = shared_data / "formats/kitti"
    samples = read_sources(root, category="car").listed
    folder, finish = KittiFolder(tmp_path, samples, None), extras("721.54,721.54,609.56,172.85")
    for sample in samples:
        folder.write([finish(Row(sample, 0, box=sample.box, azimuth=sample.azimuth_deg, score=1.0))])
    assert len(folder.files) == 2
    for path in folder.files:
        ours = path.read_text().split()
        truth = next(line for line in (root / "label_2" / path.name).read_text().splitlines() if "Car" in line).split()
        assert (len(ours), ours[0], ours[4:8]) == (16, truth[0], truth[4:8])
        assert all(math.isclose(float(ours[at]), float(truth[at]), abs_tol=0.02) for at in (3, 14))


def test_a_view_gets_the_mass_of_its_sector():
    density = np.zeros(360)
    density[[40, 80, 260]] = 0.5, 0.3, 0.2
    row = Row(Sample(Path("a.jpg")), 0, azimuth=40, density=density)
    assert named_view(row, 4) == ("front", 0.5)
    assert named_view(row, 8) == ("front-left", 0.5)
    row = Row(Sample(Path("a.jpg")), 0, azimuth=80, density=density)
    assert named_view(row, 4) == ("left", 0.3)
    assert named_view(row, 4, symmetry=2) == ("left", 0.5)
