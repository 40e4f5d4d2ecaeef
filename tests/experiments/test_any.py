import cv2
import numpy as np
import pytest

from experiments.any import composites, renders, shapes, sources, tuning
from jaxpose.data.crops import OUTSIDE
from jaxpose.geometry import rotations
from jaxpose.geometry.framing import Framing

RED, GREEN, GREY = (255.0, 0.0, 0.0, 255.0), (0.0, 255.0, 0.0, 255.0), (90.0, 90.0, 90.0, 255.0)


def render(azimuth_deg, elevation_deg):
    """A red block in front of the centre, and a green one above it."""
    centres = ((0, 0, 0), GREY), ((0, 0, 6), RED), ((0, 6, 0), GREEN)
    parts = [shapes.block(np.subtract(centre, 1), np.add(centre, 1), paint) for centre, paint in centres]
    pixels = shapes.draw(parts, azimuth_deg, elevation_deg, 100, np.random.default_rng(0))
    return renders.View(pixels, azimuth_deg, elevation_deg, "toy")


@pytest.mark.parametrize(("mirror", "roll_deg"), [(False, 0), (False, 70), (True, 0), (True, -130)])
def test_a_label_follows_the_mirror_and_the_roll_of_its_picture(mirror, roll_deg):
    view = render(60, 20)
    linear, angles_deg = composites.pose(view, mirror=mirror, roll_deg=roll_deg)
    scene = composites.Scene(linear, np.array([[-240, -240], [240, 240]]))
    scene.paste(view.pixels, np.zeros(2))
    red, green, blue = np.moveaxis(scene.pixels[..., :3].astype(int), -1, 0)
    centre, front, top = (np.argwhere(x).mean(axis=0)[::-1] for x in (blue > 30, red > blue + 60, green > blue + 60))
    seen, expected = np.stack([top - centre, front - centre]), rotations.from_angles(*angles_deg)[:2, 1:].T
    np.testing.assert_allclose(seen / np.linalg.norm(seen), expected / np.linalg.norm(expected), atol=0.04)


@pytest.fixture
def library(tmp_path):
    """A grey view of each category, but for the bus, whose file is missing."""
    names = sorted({"bus", "boat", *composites.NEIGHBOURS[True], *composites.NEIGHBOURS[False], "train"})
    for folder in ("renders", "backgrounds"):
        (tmp_path / folder).mkdir()
    rows = [f"{'missing' if name == 'bus' else 'view'}.png,30,10,{name},{name}" for name in names]
    (tmp_path / "renders/renders.csv").write_text("\n".join(["image,azimuth,elevation,instance,category", *rows]))
    (tmp_path / "renders/objects.csv").write_text("\n".join(["instance,collection", *(f"{x},toys" for x in names)]))
    cv2.imwrite(str(tmp_path / "renders/view.png"), np.full((90, 160, 4), 255, np.uint8))
    for name in sources.BACKGROUNDS:
        cv2.imwrite(str(tmp_path / f"backgrounds/{name}.jpg"), np.full((36, 64, 3), 200, np.uint8))
    return renders.Library(tmp_path)


def test_a_withheld_category_is_in_no_crop_even_as_clutter(library):
    def examples(withheld):
        composer, random = composites.Composer(library, Framing(56, 42, 0.06, 0.4), withheld), np.random.default_rng(0)
        return [composer.example(random) for _ in range(60)]

    made = examples(["bus"])
    assert {example.crop.shape for example in made} == {(42, 56, 3)}
    assert any(tuple(example.crop[0, 0]) == OUTSIDE for example in made)
    with pytest.raises(FileNotFoundError):
        examples([])


def test_a_target_peaks_at_its_angles_and_a_stranger_has_a_flat_one():
    known, stranger = (tuning.targets(np.array(x, np.float32)) for x in ([350, -20, -30], [np.nan] * 3))
    assert [int(np.argmax(x)) for x in known[:3]] == [350, 70, 330]
    for probabilities in stranger[:3]:
        np.testing.assert_allclose(probabilities, 1 / len(probabilities), rtol=1e-5)
    np.testing.assert_array_equal(stranger.matrix, 0)
