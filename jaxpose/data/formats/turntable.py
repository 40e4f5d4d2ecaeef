"""Captures: a folder of pictures or a video for each object, which turns or is walked round."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from jaxpose.data import captures, files, images, video
from jaxpose.data.captures import MIN_VIEWS, Capture
from jaxpose.data.convention import TURN_FIELDS, spell
from jaxpose.data.formats.base import Reading
from jaxpose.records.errors import InputError
from jaxpose.records.samples import Sample


def recognises(folder: Path) -> bool:
    return bool(files.walk(folder, images.SUFFIXES | video.SUFFIXES))


def read(root: Path, reading: Reading) -> Iterator[Sample]:
    """Captures wait in `reading` for its pacer. Without one, or on the user's word, each is one turn at even speed."""
    is_remembered = not reading.convention.turn
    reading = replace(reading, convention=reading.convention_for(root, "turntable", TURN_FIELDS))
    is_even = reading.convention.pace == "even" or not reading.pacer
    steps = f"from frame to frame ({spell('start', 0)} says that it faces the camera at first)"
    sign = reading.turn_sign(root, steps) if is_even else 0
    for name, source in _sources(reading.split_folder(root), reading).items():
        with reading.guard(name):
            frames, clocks = captures.of_video(source) if isinstance(source, Path) else captures.of_stills(source)
            capture = Capture(name, frames, clocks, reading.convention, is_remembered)
            if len(frames) < MIN_VIEWS:
                reading.left_out[f"pictures in {name}, which are too few for a turn"] += len(frames)
            elif is_even:
                yield from capture.labelled(frames, sign * 360 * clocks[0])
            else:
                reading.captures.append(capture)


def _sources(root: Path, reading: Reading) -> dict[str, Path | list[Path]]:
    """Each video, and each series of pictures, by its name."""
    folders: dict[Path, list[Path]] = {}
    for path in files.walk(root, images.SUFFIXES | video.SUFFIXES) if root.is_dir() else [root]:
        if path.suffix.lower() in video.SUFFIXES:
            folders[path] = []
        else:
            folders.setdefault(path.parent, []).append(path)
    sources: dict[str, Path | list[Path]] = {}
    for path, pictures in folders.items():
        if pictures:
            series = captures.series(pictures)
            sources |= {str(path / name if len(series) > 1 else path): members for name, members in series.items()}
            strays = len(pictures) - sum(map(len, series.values()))
            reading.left_out[f"pictures in {path} not named like its frames"] += strays
        # Such as a phone's live photos, whose clips are no turns.
        elif len(folders.get(path.parent, ())) >= MIN_VIEWS:
            raise InputError(f"{path.parent} holds both pictures and videos. Give each turn a folder or a video alone.")
        else:
            sources[str(path)] = path
    return sources
