"""Cameras as users have them: four numbers, a matrix, or the calibration files of KITTI, OpenCV and ROS."""

import functools
import json
import math
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from jaxpose.data import images
from jaxpose.geometry.camera import Camera
from jaxpose.records.errors import InputError
from jaxpose.records.samples import ImageSource, VideoFrame

MAX_BYTES = 8 * 2**20
_FORMS = "Give fx,fy,cx,cy in pixels, a calibration file of KITTI or OpenCV, or a folder with one for each picture."
# Names in lower case, without underscores.
_MATRIX_NAMES = ("cameramatrix", "k", "mtx", "intrinsics", "intrinsicmatrix")
_KITTI_MATRIX = re.compile(r"^P(?:_rect_0)?([0-3]):?[ \t]+(.+)$", re.MULTILINE)
_KITTI_FOLDER = re.compile(r"/image_0?([0-3])(?:/data|/\d+)?$")
_LEFT_COLOUR_CAMERA = 2


class _Calibration(NamedTuple):
    # KITTI numbers its cameras.
    cameras: dict[int, Camera]
    # The width and height of the pictures that were calibrated, where the file says.
    size: tuple[float, float] | None = None


def read_camera(given: Any) -> Callable[[ImageSource], Camera]:
    """The function that gives each picture's camera."""
    if isinstance(given, str | os.PathLike):
        path = Path(os.path.expanduser(given))  # noqa: PTH111, as `Path.expanduser` raises for an unknown user
        if given and path.is_dir():
            return _from_folder(path)
        if path.is_file():
            return functools.partial(_camera_of, _read_file(path), path)
        given = str(given)
    camera = _from_numbers(given, "The camera")
    return lambda image: camera


def _file_of(image: ImageSource) -> Path | None:
    return image.path if isinstance(image, VideoFrame) else image if isinstance(image, Path) else None


def _from_folder(folder: Path) -> Callable[[ImageSource], Camera]:
    files = {path.stem: path for path in folder.glob("*.txt")}
    if not files:
        raise InputError(f"{folder} holds no KITTI calibration file, such as 000001.txt. {_FORMS}")
    read = functools.lru_cache(1)(_read_file)

    def camera_of(image: ImageSource) -> Camera:
        file = _file_of(image)
        if file is None or file.stem not in files:
            raise InputError(f"{folder} has no calibration file with the name of {images.name(image)}. Add one.")
        return _camera_of(read(files[file.stem]), files[file.stem], image)

    return camera_of


def _camera_of(calibration: _Calibration, path: Path, image: ImageSource) -> Camera:
    file = _file_of(image)
    folder = _KITTI_FOLDER.search(file.absolute().parent.as_posix()) if file else None
    camera = calibration.cameras.get(int(folder[1]) if folder else -1) or calibration.cameras[_LEFT_COLOUR_CAMERA]
    if calibration.size is None:
        return camera
    (width, height), (known_width, known_height) = images.size(image), calibration.size
    scale = width / known_width
    if abs(height - scale * known_height) > 1:
        raise InputError(
            f"{path} describes pictures of {known_width:g} by {known_height:g}, and {images.name(image)} is {width} "
            f"by {height}. Give this picture's own numbers as `camera=fx,fy,cx,cy`."
        )
    return Camera(*(scale * value for value in camera))


def _read_file(path: Path) -> _Calibration:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 2**20} MB, too large for a calibration file. {_FORMS}")
    text = path.read_text("utf-8-sig", "replace").strip()
    kitti = {int(number): values for number, values in _KITTI_MATRIX.findall(text)}
    if _LEFT_COLOUR_CAMERA in kitti and kitti[_LEFT_COLOUR_CAMERA][0] != "!":
        return _Calibration({number: _from_numbers(values, f"{path}: P{number}") for number, values in kitti.items()})
    fields = {re.sub("[_ ]", "", str(name).lower()): value for name, value in _fields(text).items()}
    matrix = next((fields[name] for name in _MATRIX_NAMES if name in fields), None)
    if isinstance(matrix, dict):
        matrix = matrix.get("data")
    if matrix is None:
        if not fields.keys() >= set(Camera._fields):
            raise InputError(f"{path} has neither KITTI's line P2 nor OpenCV's camera_matrix. {_FORMS}")
        matrix = [fields[name] for name in Camera._fields]
    size = _numbers([fields.get("imagewidth"), fields.get("imageheight")])
    camera = _from_numbers(matrix, f"{path}: the camera")
    return _Calibration({_LEFT_COLOUR_CAMERA: camera}, (size[0], size[1]) if size and min(size) > 0 else None)


def _fields(text: str) -> dict[Any, Any]:
    """The top level of a document in XML, JSON or YAML. Anything else has none."""
    import yaml

    try:
        if text.startswith("<"):
            return {node.tag: node.findtext("data", node.text) for node in ElementTree.fromstring(text)}
        # OpenCV's first line is not valid YAML, and this loader passes over its tags.
        document = json.loads(text) if text[:1] == "{" else yaml.load(re.sub("^%.*", "", text), yaml.BaseLoader)
    except (ValueError, ElementTree.ParseError, yaml.YAMLError):
        return {}
    return document if isinstance(document, dict) else {}


def _numbers(given: Any) -> list[float]:
    """All of them if all are finite, or else none."""
    try:
        values = np.asarray(re.split(r"[,\s]+", given.strip()) if isinstance(given, str) else given, float)
    except (TypeError, ValueError):
        return []
    return values.ravel().tolist() if all(map(math.isfinite, values.flat)) else []


def _from_numbers(given: Any, what: str) -> Camera:
    """From fx, fy, cx and cy, or from the rows of a 3 by 3 or 3 by 4 matrix."""
    values = _numbers(given)
    if len(values) in (9, 12):
        (fx, _, cx), (below, fy, cy), last = np.reshape(values, (3, -1))[:, :3].tolist()
        if below or last != [0, 0, 1]:
            raise InputError(f"{what} must have the rows [fx, 0, cx], [0, fy, cy] and [0, 0, 1]. Is it transposed?")
        values = [fx, fy, cx, cy]
    if len(values) != 4:
        raise InputError(f"{what} is no file, four numbers or camera matrix: {given!s:.80}. {_FORMS}")
    # No lens is so wide, so these are fractions of the picture, or millimetres.
    if min(values[:2]) < 10:
        raise InputError(f"{what} has focal lengths of {values[0]:g} and {values[1]:g}. Give them in pixels.")
    return Camera(*values)
