import math
import shutil

import h5py
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.io import savemat

from jaxpose import circle, rotations
from jaxpose.data.convention import Convention
from jaxpose.data.formats import multipie
from jaxpose.data.sources import read_labelled, read_sources
from jaxpose.records.errors import InputError

seeded = settings(
    derandomize=True, deadline=None, max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
CLOCKWISE = Convention(turn="clockwise")
BOX = (9, 19, 40, 50)


def put(path, text=None):
    """Write a text file, or a picture."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if text is None:
        Image.new("L", (64, 64)).save(path)
    else:
        path.write_text(text)
    return path


def cells(*entries):
    array = np.empty((1, len(entries)), object)
    for index, entry in enumerate(entries):
        array[0, index] = entry
    return array


def azimuths(samples):
    return [sample.azimuth_deg for sample in samples]


# Each of these lays out a data set whose first object has the given azimuth and box, and returns a label file.


def epfl(root, azimuth=90, box=BOX, count=1):
    x1, y1, x2, y2 = box
    numbers = [" ".join([str(value)] * count) for value in (3, 3, 2, -1)]
    lines = [f"{count} 64 64", numbers[0], "tripod_seq_%02d_%03d.jpg", "bbox_%02d.txt", *numbers[1:]]
    put(root / "times.txt", f"100 {100 + 2 * azimuth} 820 \n" * count)
    for number in range(1, count + 1):
        put(root / f"bbox_{number:02}.txt", f"{x1} {y1} {x2 - x1} {y2 - y1}\n" * 3)
        for frame in (1, 2, 3):
            put(root / f"tripod_seq_{number:02}_{frame:03}.jpg")
    return put(root / "tripod-seq.txt", "\r\n".join(lines))


def pascal3d(root, azimuth=90, box=BOX, name="car_pascal/a", others=()):
    viewpoint = {"azimuth": azimuth, "azimuth_coarse": 7, "distance": 3.0, "elevation": 12, "theta": 350}
    objects = [("car", viewpoint, 0), *others]
    dtype = [(field, object) for field in ("class", "viewpoint", "difficult", "bbox")]
    records = np.array([(*entry, np.add(box, [1, 1, 0, 0])) for entry in objects], dtype)
    put(root / "Images" / f"{name}.JPEG")
    savemat(path := put(root / "Annotations" / f"{name}.mat", ""), {"record": {"objects": records}})
    return path


def voc(root, azimuth=90, box=BOX, name="a"):
    def bndbox(*edges):
        tags = zip(("xmin", "ymin", "xmax", "ymax"), edges, strict=True)
        return "<bndbox>" + "".join(f"<{tag}>{value}</{tag}>" for tag, value in tags) + "</bndbox>"

    pose = ["Frontal", "Left", "Rear", "Right"][azimuth // 90]
    put(root / "JPEGImages" / f"{name}.jpg")
    return put(
        root / "Annotations" / f"{name}.xml",
        f"""<annotation><object><part><name>door</name>{bndbox(1, 1, 5, 5)}</part>
        <name>car</name><pose>{pose}</pose>{bndbox(box[0] + 1, box[1] + 1, *box[2:])}</object>
        <object><name>car</name><pose>Unspecified</pose>{bndbox(1, 1, 5, 5)}</object></annotation>""",
    )


def voc2006(root, azimuth=90, box=BOX):
    pose = ["Frontal", "Left", "Rear", "Right"][azimuth // 90]
    line = 'Bounding box for object 1 "PAScar{}" (Xmin, Ymin) - (Xmax, Ymax) : ({}, {}) - ({}, {})\n'
    put(root / "PNGImages/000003.png")
    objects = [line.format(tag, box[0] + 1, box[1] + 1, *box[2:]) for tag in (f"{pose}Trunc", "RearTruncDifficult", "")]
    return put(root / "Annotations/3.txt", 'Image filename : "VOC2006/PNGImages/000003.png"\n' + "".join(objects))


def kitti(root, azimuth=90, box=BOX):
    put(root / "training/image_2/000001.png")
    alpha = math.radians(circle.difference(azimuth + 90, 0))
    lines = f"Car 0.00 0 {alpha} {' '.join(map(str, box))} 1 1 1 1 1 1 0.3\nDontCare -1 -1 -10 1 1 5 5 -1 -1\n"
    return put(root / "training/label_2/000001.txt", lines)


def afw(root, azimuth=90, box=BOX):
    corners = np.add(box, [1.0, 1, 0, 0]).reshape(2, 2)
    put(root / "1.jpg")
    rows = [cells(name, cells(corners), cells(np.array([[-azimuth, 5, 9]])), cells()) for name in ("1.jpg", "2.jpg")]
    savemat(root / "anno.mat", {"anno": np.concatenate(rows)})
    return root / "anno.mat"


def afw_hdf5(root, azimuth=90, box=BOX):
    put(root / "1.jpg")
    with h5py.File(root / "anno.mat", "w", userblock_size=512) as file:

        def store(array, dtype=None, name=None):
            return file.create_dataset(name or f"ref{len(file)}", data=np.array(array, dtype).T).ref

        corners, pose = store(np.add(box, [1.0, 1, 0, 0]).reshape(2, 2)), store([[-azimuth, 5, 9]])
        faces = [store([[reference, reference]], h5py.ref_dtype) for reference in (corners, pose, pose)]
        store([[store([list(b"1.jpg")], np.uint16), *faces]], h5py.ref_dtype, "anno")
    return root / "anno.mat"


def object3d(root, azimuth=90, box=BOX, category="car", number=1):
    side = [180, 135, 90, 45, 0, 315, 270, 225].index(azimuth) + 1
    picture = put(root / f"{category}_{number}" / f"{category}_A{side}_H1_S1.bmp")
    mask = np.zeros((60, 64), int)
    mask[box[1] : box[3], box[0] : box[2]] = 1
    return put(picture.parent / "mask" / f"{picture.stem}.mask", "60 64\n" + " ".join(map(str, mask.ravel("F"))))


# With the step between the angles that each can express.
LAYOUTS = {epfl: 1, pascal3d: 1, voc: 90, voc2006: 90, kitti: 1, afw: 1, afw_hdf5: 1, object3d: 45}


@pytest.mark.parametrize("layout", LAYOUTS)
@seeded
@given(azimuth=st.integers(0, 359), x=st.integers(0, 30), y=st.integers(0, 30), side=st.integers(2, 25))
def test_every_format_is_recognised_and_gives_back_its_labels(tmp_path_factory, layout, azimuth, x, y, side):
    azimuth, box = azimuth - azimuth % LAYOUTS[layout], (x, y, x + side, y + side + 3)
    layout(root := tmp_path_factory.mktemp("set"), azimuth, box)
    first = read_labelled(root, convention=Convention(zero=33, sense="counterclockwise"))[0]
    assert circle.distance(first.azimuth_deg, azimuth) < 1e-6
    assert first.box == box


@pytest.mark.parametrize("layout", LAYOUTS)
@seeded
@given(share=st.floats(0, 1), length=st.integers(0, 20), damage=st.text("0 9-.\nn<%", max_size=4))
def test_a_damaged_label_file_gives_sound_samples_or_a_clear_error(tmp_path_factory, layout, share, length, damage):
    path = layout(root := tmp_path_factory.mktemp("set"))
    content = path.read_bytes()
    place = int(share * len(content))
    # A binary file is cut short, as by a failed download.
    rest = b"" if path.suffix == ".mat" else damage.encode() + content[place + length :]
    path.write_bytes(content[:place] + rest)
    try:
        assert all(0 <= sample.azimuth_deg < 360 and sample.box[2] > sample.box[0] for sample in read_labelled(root))
    except InputError as error:
        assert str(root) in str(error)


def test_epfl_splits_by_sequence_and_is_found_inside_its_archive(tmp_path):
    epfl(tmp_path / "epfl-gims08/tripod-seq", count=12)
    assert {s.instance for s in read_labelled(tmp_path)} == {f"car{number:02}" for number in range(1, 11)}
    assert {s.instance for s in read_labelled(tmp_path, default_split="test")} == {"car11", "car12"}
    assert azimuths(read_labelled(tmp_path, split="all")) == [90, 0, 90] * 12
    with pytest.raises(InputError, match="no split named val"):
        read_labelled(tmp_path, split="val")


def test_pascal3d_objects_and_splits(tmp_path):
    coarse = {"azimuth": 0, "azimuth_coarse": 45, "distance": 0}
    pascal3d(tmp_path, 10, others=[("bus", coarse, 0), ("car", np.zeros((0, 0)), 0), ("car", coarse, 1)])
    pascal3d(tmp_path, 20, name="car_pascal/b")
    pascal3d(tmp_path, 30, name="car_imagenet/n1")
    pascal3d(tmp_path, name="bus_pascal/a")
    for name, stem in {"train": "a", "val": "b"}.items():
        put(tmp_path / f"PASCAL/VOCdevkit/VOC2012/ImageSets/Main/{name}.txt", stem)
    put(tmp_path / "Image_sets/car_imagenet_train.txt", "n1")
    train = read_labelled(tmp_path, category="car")
    assert [(s.azimuth_deg, s.difficult) for s in train] == [(30, False), (10, False), (45, True)]
    assert azimuths(read_labelled(tmp_path, category="car", default_split="test")) == [20]
    assert azimuths(read_labelled(tmp_path, category="car", split="pascal-train")) == [10, 45]
    with pytest.raises(InputError, match="mixes categories: bus, car"):
        read_labelled(tmp_path)


def test_pascal3d_keeps_three_angles(tmp_path):
    coarse = {"azimuth": 0, "azimuth_coarse": 45, "elevation": 0, "elevation_coarse": 30, "theta": 0, "distance": 0}
    over_the_pole = {"azimuth": 10, "elevation": 100, "theta": 20, "distance": 3}
    pascal3d(tmp_path, 10, others=[("car", coarse, 0), ("car", over_the_pole, 0)])
    angles = [(s.azimuth_deg, s.elevation_deg, s.roll_deg) for s in read_labelled(tmp_path)]
    assert angles[:2] == [(10, 12, -10), (45, 30, None)]
    assert angles[2][1] == 80
    assert rotations.distance(rotations.from_angles(*angles[2]), rotations.from_angles(10, 100, 20)) < 1e-4


@pytest.mark.parametrize("layout", [afw, afw_hdf5])
def test_afw_keeps_three_angles(tmp_path, layout):
    layout(tmp_path)
    assert {(s.azimuth_deg, s.elevation_deg, s.roll_deg) for s in read_labelled(tmp_path)} == {(90, -5, 9)}


def test_a_detector_is_tested_on_every_picture_of_pascal3ds_split(tmp_path):
    pascal3d(tmp_path, 10, others=[("car", np.zeros((0, 0)), 0)])
    for name in ("bus_pascal/a", "bus_pascal/b", "bus_pascal/c"):
        pascal3d(tmp_path, name=name)
    put(tmp_path / "PASCAL/VOCdevkit/VOC2012/JPEGImages/d.jpg")
    put(tmp_path / "PASCAL/VOCdevkit/VOC2012/ImageSets/Main/val.txt", "a\nb\nd")
    samples = read_labelled(tmp_path, category="car", default_split="test", background=True)
    found = [(s.image.stem, s.azimuth_deg, s.box) for s in samples]
    assert found == [("a", 10, BOX), ("a", None, BOX), ("b", None, None), ("d", None, None)]


def test_a_detector_is_tested_on_every_picture_of_vocs_split(tmp_path):
    for name, objects in {"a": "car", "b": "bus"}.items():
        path = voc(tmp_path, name=name)
        path.write_text(path.read_text().replace(">car<", f">{objects}<"))
    voc(tmp_path, name="c").write_text("<annotation/>")
    found = [(s.image.stem, s.azimuth_deg, s.box) for s in read_labelled(tmp_path, category="car", background=True)]
    assert found == [("a", 90, BOX), ("a", None, (0, 0, 5, 5)), ("b", None, None), ("c", None, None)]


def test_voc_tests_on_val_unless_the_test_labels_are_there(tmp_path):
    for name, members in {"train": "a", "val": "b", "trainval": "a\nb", "test": "c", "car_val": "a -1"}.items():
        put(tmp_path / f"ImageSets/Main/{name}.txt", members)
    voc(tmp_path, 0, name="a")
    voc(tmp_path, 90, name="b")
    assert [azimuths(read_labelled(tmp_path, default_split=part)) for part in ("train", "test")] == [[0], [90]]
    voc(tmp_path, 180, name="c")
    assert [azimuths(read_labelled(tmp_path, default_split=part)) for part in ("train", "test")] == [[0, 90], [180]]


def test_voc_tags_are_ranges_and_untagged_objects_are_only_predicted(tmp_path):
    voc2006(tmp_path)
    found = [(s.azimuth_deg, s.spread_deg, s.difficult, s.category) for s in read_labelled(tmp_path)]
    assert found == [(90, 45, False, "car"), (180, 45, True, "car")]
    assert [sample.box for sample in read_sources(tmp_path)] == [BOX] * 3
    assert [sample.box for sample in read_sources(tmp_path, format="pictures")] == [None]


def test_3dobject_classes_and_split(tmp_path):
    for category, number in [("bicycle", 7), ("bicycle", 8), ("iron", 1)]:
        object3d(tmp_path / category, 135, category=category, number=number)
    for part, instance in {"train": "bicycle_7", "test": "bicycle_8"}.items():
        (sample,) = read_labelled(tmp_path, category="bicycle", default_split=part)
        assert (sample.azimuth_deg, sample.instance) == (225, instance)
    with pytest.raises(InputError, match="turn="):
        read_labelled(tmp_path, category="iron")
    assert azimuths(read_labelled(tmp_path, category="iron", convention=Convention(start=10, turn="clockwise"))) == [55]


@pytest.mark.parametrize("turn", [None, "clockwise"])
def test_multipie_has_a_sign_of_its_own(tmp_path, turn):
    cameras = ["110", "120", "090", "080", "130", "140", "051", "050", "041", "190", "200", "010", "240", "081", "191"]
    for camera in cameras:
        put(tmp_path / "session01" / f"007_01_01_{camera}_06.png")
    found = {s.image.stem[10:13]: s.azimuth_deg for s in read_labelled(tmp_path, convention=Convention(turn=turn))}
    assert found == {camera: (90 - 15 * index) % 360 for index, camera in enumerate(cameras[:13])}


def test_multipie_draws_900_faces_of_other_people_for_each_split(tmp_path):
    original = put(tmp_path / ".original.png")
    for camera in multipie._CAMERAS:
        for shot in range(640 if camera == "051" else 120):
            (tmp_path / f"{shot % 20:03}_01_01_{camera}_{shot // 20:02}.png").hardlink_to(original)
    train, test = (read_labelled(tmp_path, split=part) for part in ("train", "test"))
    assert (len(train), len(test), azimuths(train).count(0), azimuths(train).count(90)) == (900, 900, 300, 50)
    assert not {s.instance for s in train} & {s.instance for s in test}


@seeded
@given(st.integers(5, 24), st.integers(-360, 360), st.sampled_from([("clockwise", 1), ("counterclockwise", -1)]))
def test_turntable_folders_turn_evenly_in_natural_order(tmp_path_factory, count, start, turn):
    root = tmp_path_factory.mktemp("turns")
    for name in [*(f"{cup}/shot{n}.PNG" for cup in "12" for n in range(count)), "1/._shot0.png", "1/preview.png"]:
        put(root / name)
    samples = read_labelled(root, convention=Convention(start=start, turn=turn[0]))
    assert [s.image.stem for s in samples] == [f"shot{n}" for n in range(count)] * 2
    assert np.all(
        circle.distance(np.array(azimuths(samples)), start + turn[1] * 360 * np.arange(2 * count) / count) < 1e-6
    )
    assert len({sample.instance for sample in samples}) == 2


@pytest.mark.parametrize(
    ("folders", "expected", "spread", "instances"),
    [
        (["0", "45", "90°", "-45"], {0, 45, 90, 315}, 22.5, {None}),
        (["Front", "left", "rear", "unsorted"], {0, 90, 180}, 45, {None}),
        (["front", "back_left"], {0, 135}, 22.5, {None}),
        (["1/0", "1/120", "2/240"], {0, 120, 240}, 45, {"1", "2"}),
        (["images/0", "images/36", "images/108"], {0, 36, 108}, 18, {None}),
        (["front/mug", "left/cup"], {0, 90}, 45, {"mug", "cup"}),
        (["train/az_010", "train/az_020", "test/az_030"], {10, 20}, 5, {None}),
    ],
)
def test_folders_named_after_angles_or_views_are_ranges(tmp_path, folders, expected, spread, instances):
    for folder in folders:
        put(tmp_path / folder / "a.jpg")
    samples = read_labelled(tmp_path)
    assert set(azimuths(samples)) == expected
    assert {sample.spread_deg for sample in samples} == {spread}
    assert {sample.instance for sample in samples} == instances


@seeded
@given(st.sets(st.integers(0, 71), min_size=2, max_size=8), st.integers(-180, 180))
def test_angle_folders_follow_the_convention(tmp_path_factory, steps, zero):
    root = tmp_path_factory.mktemp("angles")
    for step in steps:
        put(root / str(5 * step) / "a.png")
    samples = read_labelled(root, convention=Convention(zero=zero, sense="counterclockwise"))
    assert azimuths(samples) == [(zero - 5 * step) % 360 for step in sorted(steps)]


def test_folders_that_could_be_objects_are_not_taken_for_angles(tmp_path):
    for number in (1, 2, 3):
        put(tmp_path / "counted" / str(number) / "a.png")
        put(tmp_path / "tens" / str(10 * number) / "a.png")
        put(tmp_path / "serial" / str(7 * number) / "a.png")
    for name in ("counted", "serial"):
        with pytest.raises(InputError, match="found no labels"):
            read_labelled(tmp_path / name)
    with pytest.raises(InputError, match="angles or objects"):
        read_labelled(tmp_path / "tens", convention=CLOCKWISE)
    assert azimuths(read_labelled(tmp_path / "counted", format="views")) == [1, 2, 3]
    with pytest.raises(InputError, match="no format named yolo"):
        read_labelled(tmp_path, format="yolo")


def test_a_toy_train_is_no_split_and_a_live_photo_is_no_turn(tmp_path):
    for name in ("train", "boat"):
        for number in range(4):
            put(tmp_path / name / f"IMG_{number}.jpg")
    assert azimuths(read_labelled(tmp_path, convention=CLOCKWISE)) == [0, 90, 180, 270] * 2
    put(tmp_path / "boat/IMG_1.MOV", "")
    with pytest.raises(InputError, match="boat holds both pictures and videos"):
        read_labelled(tmp_path, convention=CLOCKWISE)


def test_the_real_afw_sample_agrees_with_the_checked_table(shared_data):
    checked = {sample.image.name: sample for sample in read_labelled(shared_data / "faces/afw-test.csv")}
    samples = read_labelled(shared_data / "formats/afw")
    assert len(samples) == 3
    for sample in samples:
        assert sample.azimuth_deg == checked[sample.image.name].azimuth_deg
        assert sample.box == pytest.approx(checked[sample.image.name].box, abs=0.06)


def test_the_authors_afw_file_has_our_signs(shared_data, tmp_path):
    """Its landmarks tell: the line through the eyes tilts with the roll, and with the elevation of a turned face."""
    path = shutil.copy(shared_data / "formats/afw-mat73/anno.mat", tmp_path)
    checked = read_labelled(shared_data / "faces/afw-test.csv")
    original = tmp_path / ".original.png"
    Image.new("1", (5000, 5000)).save(original)
    for name in {sample.image.name for sample in checked}:
        (tmp_path / name).hardlink_to(original)
    samples = read_labelled(tmp_path)
    assert azimuths(samples) == azimuths(checked)
    with h5py.File(path) as file:
        eyes = np.array([file[face][:, :2].T for faces in file["anno"][3] for face in file[faces][()].flat])
    seen = np.arctan2(*(eyes[:, 1] - eyes[:, 0]).T[::-1])
    azimuth, elevation, roll = np.array([(s.azimuth_deg, s.elevation_deg, s.roll_deg) for s in samples]).T
    shows_eyes = circle.distance(azimuth, 0) <= 60

    def error(elevation, roll):
        left = rotations.from_angles(azimuth, elevation, roll)[:, :, 0]
        return np.nanmean(np.abs(np.arctan2(left[:, 1], left[:, 0]) - seen)[shows_eyes])

    assert error(elevation, roll) < min(error(-elevation, roll), error(elevation, -roll))


def test_the_real_multipie_and_voc2006_samples(shared_data):
    faces = {s.image.stem[10:13]: s.azimuth_deg for s in read_labelled(shared_data / "formats/multipie")}
    assert (len(faces), faces["120"], faces["051"], faces["050"], faces["010"]) == (11, 75, 0, 345, 285)
    (cat,) = read_sources(shared_data / "formats/voc2006")
    assert (cat.image.name, cat.category, cat.box) == ("000001.png", "cat", (10, 134, 333, 410))


def test_the_real_voc_and_kitti_samples(shared_data, tmp_path):
    cars = read_labelled(shared_data / "formats/voc", category="car")
    (car,) = (sample for sample in cars if sample.image.stem == "2007_000727")
    assert (len(cars), car.azimuth_deg, car.box) == (7, 270, (271, 368, 323, 388))
    shutil.copytree(shared_data / "formats/kitti", tmp_path / "training")
    leaving, oncoming = read_labelled(tmp_path, category="car")
    assert azimuths([leaving, oncoming]) == pytest.approx([174.3, 358.8], abs=0.1)
    assert leaving.box == (657.39, 190.13, 700.07, 223.39)


def test_the_real_turntable_steps_by_5_degrees(shared_data):
    samples = read_labelled(shared_data / "coil20", convention=CLOCKWISE)
    assert azimuths(samples) == [5 * int(sample.image.stem.split("__")[1]) for sample in samples]
    assert len(samples) == 216
