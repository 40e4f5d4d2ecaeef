import re
from pathlib import Path

import numpy as np

from jaxpose import circle, rotations

PAGE = Path(__file__).parents[2] / "docs" / "refinement.md"


def test_the_examples_run_and_find_the_cars_pose(pretrained):
    pretrained("facebook/dinov2-small")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)), names)
    track, rigid, fused = (names[name] for name in ("track", "rigid", "fused"))
    assert names["converged"] and track.converged and rigid.converged and fused.converged and 0 < names["pull"] < 1
    assert circle.distance(np.asarray(track.pose), np.array([40, 70, 100])).max() < 15
    np.testing.assert_allclose(np.diff(rigid.pose), 30, atol=0.03)
    assert rotations.distance(np.asarray(fused.pose), rotations.from_angles(40, 0, 0)) < 15
