import numpy as np
import pytest

from jaxpose import methods
from jaxpose.data import synthetic
from jaxpose.training import copies

SAMPLES = synthetic.turntable([0], 6)


@pytest.mark.parametrize(("room", "augmented"), [(0, 0), (15, 3), (20, 8), (1000, 24)])
def test_augmented_copies_fill_the_room_that_is_left_evenly(tiny_backbone, room, augmented):
    settings = {"backbone": tiny_backbone, "copies": 2, "max_views": copies.DEGRADED_COPIES + room}
    rows = copies.extract(methods.configure("vit", settings), SAMPLES).rows
    extra = rows.copy > copies.PLAIN
    assert (rows.copy == copies.PLAIN).sum() == 12 and extra.sum() == augmented
    assert np.ptp(np.bincount(rows.sample[extra], minlength=6)) <= 1
    assert abs(2 * rows.mirrored[extra].sum() - augmented) <= 1
