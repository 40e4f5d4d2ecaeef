import io
import struct
import warnings
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

from jaxpose.data import images
from jaxpose.data.fingerprints import fingerprints
from jaxpose.records.errors import InputError
from jaxpose.records.samples import Sample

QUADRANTS = np.array([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [255, 255, 255]]], np.uint8).repeat(32, 0).repeat(48, 1)
GREY = np.tile(np.arange(96, dtype=np.uint8) * 2, (64, 1))
NOISE = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)


def assert_close(pixels, expected, tolerance=0):
    assert pixels.dtype == np.uint8
    assert pixels.shape == (*expected.shape[:2], 3)
    assert np.abs(pixels.astype(int) - np.atleast_3d(expected)).mean() <= tolerance


@pytest.mark.parametrize(
    ("name", "mode", "tolerance"),
    [
        ("a.JPG", "RGB", 4),
        ("a.jpeg", "CMYK", 4),
        ("a.png", "RGB", 0),
        ("a.png", "P", 0),
        ("a.png", "RGBA", 0),
        ("a.webp", "RGB", 4),
        ("a.avif", "RGB", 4),
        ("a.tif", "RGB", 0),
        ("a.TIFF", "CMYK", 0),
        ("a.bmp", "RGB", 0),
        ("a.gif", "P", 0),
    ],
)
def test_a_path_a_pillow_image_and_an_array_agree(tmp_path, name, mode, tolerance):
    Image.fromarray(QUADRANTS).convert(mode).save(path := tmp_path / name)
    pixels = images.load(path)
    assert_close(pixels, QUADRANTS, tolerance)
    with Image.open(path) as picture:
        assert_close(images.load(picture), pixels)
        assert_close(images.load(np.asarray(picture.convert("RGB"))), pixels)
    assert images.size(path) == images.verify(path) == (96, 64)


def test_the_content_decides_the_format_and_not_the_suffix(tmp_path):
    Image.fromarray(QUADRANTS).save(tmp_path / "a.jpg", "PNG")
    assert_close(images.load(tmp_path / "a.jpg"), QUADRANTS)


def test_heic_is_turned_upright_once():
    path = Path(__file__).with_name("sideways.heic")
    assert images.size(path) == (96, 64)
    assert_close(images.load(path), QUADRANTS, 6)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pgm"])
@pytest.mark.parametrize("grey", [GREY, GREY.astype(np.uint16) * 257])
def test_grey_of_8_and_16_bits(tmp_path, name, grey):
    Image.fromarray(grey).save(tmp_path / name)
    assert_close(images.load(tmp_path / name), GREY)


def chunk(kind, content):
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def turned(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("suffix", [".png", ".tif", ".pnm"])
@pytest.mark.parametrize("picture", [GREY, NOISE])
def test_values_of_fewer_bits_in_16_bit_files_and_arrays(tmp_path, bits, suffix, picture):
    deep = np.round(picture / 255 * (2**bits - 1)).astype(np.uint16)
    cv2.imwrite(path := tmp_path / f"a{suffix}", deep[..., ::-1] if deep.ndim == 3 else deep)
    for source in (path, deep, deep.astype(np.float32), np.dstack([deep, np.full((64, 96), 65535, np.uint16)])):
        assert_close(images.load(source), picture)


def test_a_dark_picture_of_16_bits_stays_dark(tmp_path):
    cv2.imwrite(tmp_path / "a.png", (NOISE[..., ::-1] // 20).astype(np.uint16) * 257)
    assert_close(images.load(tmp_path / "a.png"), NOISE // 20)


def test_a_dim_picture_of_12_bits_is_not_clipped():
    assert_close(images.load(GREY.astype(np.uint16) * 7), GREY.astype(int) * 7 // 16, 1)


@pytest.mark.parametrize("factor", [np.uint8(1), np.uint16(4)])
def test_a_pngs_exif_may_follow_its_pixels(tmp_path, factor):
    content = cv2.imencode(".png", QUADRANTS[..., ::-1] * factor)[1].tobytes()
    (path := tmp_path / "a.png").write_bytes(content[:-12] + chunk(b"eXIf", turned(6).tobytes()[6:]) + content[-12:])
    assert_close(images.load(path), np.rot90(QUADRANTS, -1), 1)
    with Image.open(path) as picture:
        assert images.size(path) == images.verify(path) == images.size(picture) == (64, 96)


def test_a_turned_tiff_of_10_bits_is_turned_once(tmp_path):
    flags = [cv2.IMWRITE_TIFF_COMPRESSION, 1]
    content = cv2.imencode(".tif", QUADRANTS[..., ::-1] * np.uint16(4), flags)[1].tobytes()
    # The planar configuration has its default value, so its entry is free to hold the orientation.
    content = content.replace(struct.pack("<HHIH", 284, 3, 1, 1), struct.pack("<HHIH", 274, 3, 1, 6))
    assert_close(images.load(content), np.rot90(QUADRANTS, -1), 1)


@pytest.mark.parametrize("suffix", [".avif", ".heic"])
def test_the_general_brand_mif1_may_hold_either_codec(tmp_path, suffix):
    Image.fromarray(QUADRANTS).save(tmp_path / "a.avif")
    content = (tmp_path / "a.avif" if suffix == ".avif" else Path(__file__).with_name("sideways.heic")).read_bytes()
    (path := tmp_path / f"b{suffix}").write_bytes(content[:8] + b"mif1" + content[12:])
    assert_close(images.load(path), QUADRANTS, 6)


def test_bytes_and_file_objects_read_as_their_file(tmp_path):
    Image.fromarray(QUADRANTS).save(path := tmp_path / "a.jpg", exif=turned(6))
    written = io.BytesIO()
    written.write(path.read_bytes())
    with path.open("rb") as file:
        sources = [images.from_memory(given) for given in (file, written, bytearray(path.read_bytes()))]
    assert [images.name(source) for source in sources] == [str(path), "<bytes>", "<bytes>"]
    for source in sources:
        assert_close(images.load(source), images.load(path))
        assert images.size(source) == images.verify(source) == (64, 96)
    assert len(set(fingerprints([Sample(source) for source in (path, *sources)]))) == 1
    with pytest.raises(InputError, match="<bytes>: cannot read"):
        images.load(b"no picture")
    for wrong in (file, io.StringIO("text")):
        with pytest.raises(InputError, match="binary mode"):
            images.from_memory(wrong)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_shows_white_and_not_the_hidden_colour(tmp_path, mode):
    Image.new(mode, (8, 8), 0).save(tmp_path / "a.png", **({"transparency": 0} if mode == "P" else {}))
    assert_close(images.load(tmp_path / "a.png"), np.full((8, 8), 255))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_matches_pillow(tmp_path, suffix, orientation):
    exif = turned(orientation)
    stored = Image.fromarray(QUADRANTS)
    stored.save(path := tmp_path / f"a{suffix}", exif=exif)
    stored.info["exif"] = exif.tobytes()
    expected = np.asarray(ImageOps.exif_transpose(stored))
    assert_close(images.load(path), expected, 4)
    assert images.size(path) == expected.shape[1::-1]
    with path.open("rb") as file, Image.open(file) as picture:
        for _ in range(2):
            assert_close(images.load(picture), images.load(path))


@pytest.mark.parametrize(
    "array",
    [
        NOISE / 255,
        NOISE.astype(np.float32),
        NOISE.astype(np.int64),
        NOISE.astype(np.uint16) * 257,
        np.dstack([NOISE, np.full((64, 96), 255, np.uint8)]),
        np.asfortranarray(NOISE),
        jnp.asarray(NOISE),
    ],
)
def test_arrays_of_any_usual_kind(array):
    assert_close(images.load(array), NOISE)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        ((NOISE / 255 - 0.45) / 0.22, "without normalising"),
        (NOISE / 127.5 - 1, "without normalising"),
        (np.full((4, 4), np.nan), "nan"),
        (NOISE.transpose(2, 0, 1), "channels last"),
        (np.zeros((0, 4, 3)), "no picture"),
        (np.array([["a"]]), "Pass numbers"),
    ],
)
def test_arrays_that_are_no_pictures(array, message):
    with pytest.raises(InputError, match=message):
        images.load(array)


@pytest.mark.parametrize(("scale", "width"), [(2, 96), (0.51, 96), (0.5, 48), (0.26, 48), (0.2, 24), (0, 12)])
def test_a_jpeg_is_reduced_no_further_than_asked(tmp_path, scale, width):
    Image.fromarray(QUADRANTS).save(tmp_path / "a.jpg")
    pixels, full_size = images.load_reduced(tmp_path / "a.jpg", lambda *size: scale)
    assert (pixels.shape[1], full_size) == (width, (96, 64))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif", ".bmp"])
@pytest.mark.parametrize("read", [images.load, images.verify])
def test_a_truncated_file_is_an_error(tmp_path, suffix, read):
    Image.fromarray(NOISE).save(path := tmp_path / f"cut{suffix}")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match=f"cut{suffix}: cannot read"):
        read(path)


def test_bytes_after_a_jpeg_are_no_damage(tmp_path):
    Image.fromarray(NOISE).save(path := tmp_path / "motion.jpg")
    path.write_bytes(path.read_bytes() + b"a phone's trailer")
    assert images.verify(path) == (96, 64)


def test_200_megapixels_open_without_touching_pillows_limit(tmp_path):
    Image.new("L", (16320, 12240), 90).save(tmp_path / "a.jpg")
    limit = Image.MAX_IMAGE_PIXELS
    with warnings.catch_warnings(action="error"):
        pixels, full_size = images.load_reduced(tmp_path / "a.jpg", lambda *size: 0.1)
    assert (full_size, limit) == ((16320, 12240), Image.MAX_IMAGE_PIXELS)
    assert_close(pixels, np.full((1530, 2040), 90))


@pytest.mark.parametrize("suffix", [".png", ".tif", ".bmp"])
def test_pillows_limit_does_not_apply(tmp_path, monkeypatch, suffix):
    Image.fromarray(NOISE).save(tmp_path / f"a{suffix}")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert_close(images.load(tmp_path / f"a{suffix}"), NOISE)


def test_too_many_pixels_are_refused_from_the_header(tmp_path):
    Image.new("L", (1, 1)).save(path := tmp_path / "a.png")
    content = path.read_bytes()
    path.write_bytes(content[:8] + chunk(b"IHDR", struct.pack(">II", 30000, 30000) + content[24:29]) + content[33:])
    with pytest.raises(InputError, match="over the limit of 260 megapixels"):
        images.load(path)


def test_threads_share_a_lazy_pillow_image(tmp_path):
    Image.fromarray(NOISE).save(tmp_path / "a.png")
    with Image.open(tmp_path / "a.png") as picture, ThreadPoolExecutor(8) as pool:
        for pixels in pool.map(images.load, [picture] * 16):
            assert_close(pixels, NOISE)


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from([".jpg", ".png", ".webp"]), st.integers(0, 2000), st.binary(max_size=8))
def test_a_damaged_file_gives_pixels_or_a_clear_error(tmp_path, suffix, place, damage):
    Image.fromarray(NOISE).save(path := tmp_path / f"a{suffix}")
    content = path.read_bytes()
    path.write_bytes(content[:place] + damage + content[place + 4 :])
    try:
        assert images.load(path).shape[1::-1] == images.size(path)
    except InputError as error:
        assert str(path) in str(error)
