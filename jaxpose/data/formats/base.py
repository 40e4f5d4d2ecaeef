"""What every reader is given: the user's choices, and a place for what is wrong with the data."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from jaxpose.data import files
from jaxpose.data.captures import Capture
from jaxpose.data.convention import SIGNS, Convention, Recalled, spell
from jaxpose.records.errors import InputError
from jaxpose.records.samples import Sample

NO_PICTURE = "annotations whose picture is not in the folder"
# What a test part may be called, the likeliest first.
TEST_NAMES = ("test", "testing", "val", "valid", "validation", "eval", "dev", "holdout")
# Labels the captures of a reading from their pictures, which takes networks that lie above the readers.
Pacer = Callable[["Reading"], Iterable[Sample]]


@dataclass
class Reading:
    """A reader records a fault and goes on, so that one run finds them all."""

    # False for `predict`, which needs no angles.
    labelled: bool = True
    split: str | None = None
    default_split: str | None = None
    category: str | None = None
    default_category: str | None = None
    format: str | None = None
    convention: Convention = field(default_factory=Convention)
    # Whether several categories may be read together, when none is chosen.
    mixed: bool = False
    # Whether to read what a detector is tested on as well: objects with no angle, and pictures with no object.
    background: bool = False
    pacer: Pacer | None = None
    # Those that wait for the pacer.
    captures: list[Capture] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    # How many were left out, by what they are.
    left_out: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    # The kinds of data that the convention was applied to.
    kinds: set[str] = field(default_factory=set)
    # The first spelling of each name in the tables, by its lower case.
    spellings: dict[str, str] = field(default_factory=dict)

    def remembered(self, names: Collection[str]) -> dict[str, Any]:
        """Those of these fields that a model remembers, and the user has not stated."""
        known = self.convention.remembered if isinstance(self.convention, Recalled) else {}
        return {name: known[name] for name in names if name in known}

    def convention_for(self, origin: object, kind: str, names: Collection[str], *, fits: bool = True) -> Convention:
        """The stated convention, with the remembered fields if they describe data of this kind, and fit these."""
        self.kinds.add(kind)
        if not (remembered := self.remembered(names)):
            return self.convention
        kinds = self.convention.kinds if isinstance(self.convention, Recalled) else None
        options = ", ".join(spell(name, value) for name, value in remembered.items())
        if fits and (kinds is None or kind in kinds):
            self.notes.append(f"{origin}: read as the training data were, with {options}.")
            return replace(self.convention, **remembered)
        self.notes.append(f"{origin}: read without {options}, which described training data of another kind.")
        return self.convention

    def remarks(self) -> list[str]:
        """What the user should know, though nothing is wrong."""
        return [*self.notes, *(f"Left out {what}: {count}." for what, count in self.left_out.items() if count)]

    @contextmanager
    def guard(self, origin: object = "", expected: str = "") -> Iterator[None]:
        """Record a failure inside the block. With `expected`, any failure means that the file is not that."""
        try:
            yield
        except InputError as error:
            message = str(error)
            self.problems.append(message if message.startswith(str(origin)) else f"{origin}: {message}")
        # The parsers of XML, MAT and HDF5 files share no error type.
        except Exception as error:
            if not expected:
                raise
            self.problems.append(f"{origin}: expected {expected} ({str(error)[:100]}). Repair or remove it.")

    def choose_split(self, path: Path, names: Collection[str]) -> str | None:
        """Which of a data set's parts to read. None is all of it."""
        wanted = self.split or (self.default_split if names else None)
        if wanted is None or (wanted := wanted.casefold()) == "all":
            return None
        # Where the test labels are public, the validation part belongs to training. Where not, it is the test.
        meant = list(TEST_NAMES) if wanted == "test" else [wanted, "training"] if wanted == "train" else [wanted]
        if not self.split and wanted == "train" and "test" in names:
            meant = ["trainval", "train"]
        if chosen := next((name for name in meant if name in names), None):
            if not self.split:
                self.notes.append(f"{path}: reading the {chosen} split. Choose another with `split=NAME`.")
            return chosen
        raise InputError(f"{path} has no split named {wanted}. Give `split=NAME` one of: {', '.join([*names, 'all'])}.")

    def split_folder(self, root: Path) -> Path:
        """The part to read of a folder that may hold `train` and `test` folders."""
        parts = {folder.name.casefold(): folder for folder in files.subfolders(root)}
        # Beside a mug and a boat, a folder named train holds a train.
        is_split = "train" in parts and (len(parts) == 1 or not parts.keys().isdisjoint(TEST_NAMES))
        chosen = self.choose_split(root, parts if is_split else ())
        return parts[chosen] if chosen else root

    def choose_category(self, origin: object, names: Collection[str]) -> str | None:
        """Which of the categories to read, in lower case. None is all of them."""
        known = sorted({name.casefold() for name in names})
        listed = ", ".join(known[:30])
        if self.category and known and self.category.casefold() not in known:
            raise InputError(f"{origin} has no category named {self.category}. It has: {listed}.")
        wanted = (self.category or self.default_category or "").casefold()
        if wanted in known:
            return wanted
        if len(known) > 1 and self.labelled and not self.mixed:
            raise InputError(f"{origin} mixes categories: {listed}. Choose one with `category=NAME`.")
        return None

    def turn_sign(self, path: Path, steps: str) -> int:
        if self.convention.turn is None:
            raise InputError(
                f"{path}: say which way the object turns {steps}, seen from above: {spell('turn', 'clockwise')} "
                f"(from facing the camera, it comes to face image left) or {spell('turn', 'counterclockwise')}."
            )
        return SIGNS[self.convention.turn]

    def listed_split(self, root: Path, lists: Path, stems: Collection[str], *, without: str = "") -> list[str]:
        """The stems in the chosen part, where `lists` holds `train.txt` and the like."""
        parts = {
            path.stem.casefold(): {words[0] for words in files.read_lines(path).values()}
            for path in files.with_suffix(lists, {".txt"})
            # Names with an underscore are lists for one class.
            if "_" not in path.stem and path.stem != without
        }
        chosen = self.choose_split(root, [name for name, members in parts.items() if not members.isdisjoint(stems)])
        return [stem for stem in stems if chosen is None or stem in parts[chosen]]
