"""EPFL Multi-View Car: sequences of a car on a turning stand, with the time of each frame."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jaxpose.data import box_rules, files
from jaxpose.data.formats.base import NO_PICTURE, Reading
from jaxpose.geometry import circle
from jaxpose.records.samples import Sample

_INDEX = "tripod-seq.txt"
_TRAINING_SEQUENCES = 10


def recognises(folder: Path) -> bool:
    return (folder / _INDEX).is_file()


def read(root: Path, reading: Reading) -> Iterator[Sample]:
    with reading.guard(root / _INDEX, "the 7 lines that describe the EPFL sequences"):
        _, lengths, (picture_name,), (box_name,), *turns = files.read_lines(root / _INDEX).values()
        if re.search(r"%(?!0?[0-9]?[di])", picture_name + box_name):
            raise ValueError("the file name patterns are not like tripod_seq_%02d_%03d.jpg")
        sequences = [tuple(map(int, column)) for column in zip(lengths, *turns, strict=True)]
        all_times = list(files.read_lines(root / "times.txt").values())
        split = reading.choose_split(root, ("train", "test") if len(sequences) > _TRAINING_SEQUENCES else ())
        for number, (length, full_turn, frontal, sense) in enumerate(sequences, 1):
            if split not in (None, "train" if number <= _TRAINING_SEQUENCES else "test"):
                continue
            with reading.guard(f"{root}, sequence {number}", f"a time and a box for each of {length} frames"):
                times = np.array(all_times[number - 1], float)
                turn_time = float(times[full_turn - 1] - times[0])
                if not turn_time > 0 or min(full_turn, frontal) < 1 or abs(sense) != 1:
                    raise ValueError(f"{_INDEX} describes no turn")
                box_lines = list(files.read_lines(root / (box_name % number)).values())
                for frame in range(length):
                    azimuth = circle.wrap(sense * 360 * float(times[frame] - times[frontal - 1]) / turn_time)
                    box = box_rules.corners([float(word) for word in box_lines[frame]], "xywh")
                    if (picture := root / (picture_name % (number, frame + 1))).is_file():
                        origin = f"{root / (box_name % number)}, line {frame + 1}"
                        yield Sample(picture, azimuth, box, f"car{number:02}", "car", origin=origin)
                    else:
                        reading.left_out[NO_PICTURE] += 1
