"""Finding the files that people mean."""

import codecs
import os
import re
import unicodedata
from collections.abc import Collection, Iterable
from pathlib import Path

from jaxpose.records.errors import InputError

MAX_TEXT_BYTES = 256 * 2**20
# What archivers, file servers and Windows leave beside photos.
_CLUTTER = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def natural_order(name: str | Path) -> tuple[list[list[str | int]], str]:
    """A sort key that puts 2 before 10, whatever the letter case."""
    parts = [re.split(r"([0-9]+)", part.casefold()) for part in Path(name).parts]
    return [[int(run) if index % 2 else run for index, run in enumerate(runs)] for runs in parts], str(name)


def children(folder: Path) -> list[Path]:
    """The visible entries of a folder in natural order, or none if it is not there."""
    try:
        names = [path.name for path in folder.iterdir()] if folder.is_dir() else []
    except OSError as error:
        raise InputError(f"{folder}: cannot list this folder ({error.strerror}).") from error
    visible = [name for name in names if not name.startswith(".") and name not in _CLUTTER]
    return [folder / name for name in sorted(visible, key=natural_order)]


def subfolders(folder: Path) -> list[Path]:
    return [path for path in children(folder) if path.is_dir()]


def with_suffix(folder: Path, suffixes: Collection[str]) -> list[Path]:
    return [path for path in children(folder) if path.suffix.lower() in suffixes]


def walk(folder: Path, suffixes: Collection[str], ancestors: tuple[Path, ...] = ()) -> list[Path]:
    """Files in a folder and its subfolders, in natural order. Links are followed, unless they lead in a circle."""
    found, ancestors = [], (*ancestors, folder.resolve())
    for path in children(folder):
        if path.is_dir():
            found += [] if path.resolve() in ancestors else walk(path, suffixes, ancestors)
        elif path.suffix.lower() in suffixes:
            found.append(path)
    return found


def by_stem(paths: Iterable[Path]) -> dict[str, Path]:
    return {path.stem: path for path in paths}


def read_text(path: Path) -> str:
    """Bytes that are not UTF-8 pass through unchanged, as they do in file names."""
    content = read_bytes(path)
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError(f'{path} is in UTF-16 ("Unicode text"). Save it in UTF-8: for a table, as CSV (UTF-8).')
    return content.decode("utf-8-sig", "surrogateescape")


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_TEXT_BYTES // 2**20} MiB. Split it.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot read this file ({error.strerror}). Check the path.") from error


def read_lines(path: Path) -> dict[int, list[str]]:
    """The words on each line that has any, by line number."""
    return {number: line.split() for number, line in enumerate(read_text(path).splitlines(), 1) if line.strip()}


def exists(path: Path) -> bool:
    # Unlike `Path.exists`, this takes a name that is too long for the file system.
    return os.path.lexists(path)


class Locator:
    """Resolves paths written on another system: backslashes, another letter case, accents composed another way."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def find(self, written: str) -> Path:
        """The file that is meant, or where it should have been."""
        if exists(path := self._folder / written):
            return path
        relative = Path(written.strip().replace("\\", "/"))
        path = Path.home() if relative.parts[:1] == ("~",) else self._folder
        for part in relative.parts[relative.parts[:1] == ("~",) :]:
            matches = [] if exists(path / part) else self._listing(path).get(_fold(part), [])
            path /= matches[0] if len(matches) == 1 else part
        return path

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            for path in children(folder) if exists(folder) and os.access(folder, os.R_OK) else []:
                listing.setdefault(_fold(path.name), []).append(path.name)
        return self._listings[folder]


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
