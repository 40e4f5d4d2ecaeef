"""A folder of annotated pictures and videos, written as the answers come."""

from collections.abc import Sequence
from itertools import count, groupby
from pathlib import Path

from PIL import Image

from jaxpose.data import images, video
from jaxpose.data.results import file_of
from jaxpose.records.predictions import Row
from jaxpose.records.samples import VideoFrame
from jaxpose.report import overlay
from jaxpose.runtime.outputs import replacing
from jaxpose.runtime.progress import note

_PICTURE, _VIDEO = ".pose.jpg", ".pose.mp4"


def is_drawing(file: Path, folder: Path) -> bool:
    return file.name.endswith((_PICTURE, _VIDEO)) and file.parent.resolve() == folder.resolve()


def drawing_paths(folder: Path, files: Sequence[Path]) -> list[tuple[Path, Path]]:
    """Each input in turn, with the path of its drawing. Inputs of one name are numbered.

    The `.pose` in a name keeps a drawing from replacing someone's photo.
    """
    taken, paths = set(), []
    numbers: dict[str, count[int]] = {}
    for file, _ in groupby(files):
        suffix = _VIDEO if file.suffix.lower() in video.SUFFIXES else _PICTURE
        for number in numbers.setdefault(file.stem + suffix, count(1)):
            name = f"{file.stem}-{number}{suffix}" if number > 1 else file.stem + suffix
            if name.casefold() not in taken:
                break
        taken.add(name.casefold())
        paths.append((file, folder / name))
    return paths


class Drawings:
    """Takes the rows of each picture or frame, in the order of `paths`. Use it in a `with` block.

    A video's drawing appears when the next file begins or the block ends, and not at all after an exception.
    """

    def __init__(self, paths: Sequence[tuple[Path, Path]]) -> None:
        self._paths = iter(paths)
        self._file: Path | None = None
        self._target = Path()
        self._rows: list[Row] = []
        self._writer: video.Writer | None = None
        self._frames, self._failed = 0, False

    def write(self, rows: Sequence[Row]) -> None:
        source, file = rows[0].sample.image, file_of(rows[0].sample)
        if file != self._file:
            self.close()
            self._file, self._target = next(pair for pair in self._paths if pair[0] == file)
            self._rows, self._frames = [], 0
        self._failed = all(row.status == "error" for row in rows)
        if self._failed:
            return
        if isinstance(source, VideoFrame):
            if self._writer is None:
                header = video.describe(file)
                self._writer = video.Writer(self._target, header.fps, pixel_aspect=header.pixel_aspect)
            self._writer.write(overlay.annotate(images.load(source), rows), video.time_of(source))
            self._frames += 1
        else:
            self._rows += rows
            with replacing(self._target) as draft:
                Image.fromarray(overlay.annotate(images.load(source), self._rows)).save(draft, quality=92)

    def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer is None:
            return
        if self._failed and len(video.times(self._target, self._frames + 1)) > self._frames:
            writer.discard()
            note(f"Kept the earlier {self._target}, as it shows more than is left of {self._file}.", problem=True)
        else:
            writer.close()

    def __enter__(self) -> "Drawings":
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind and self._writer:
            self._writer.discard()
        else:
            self.close()
