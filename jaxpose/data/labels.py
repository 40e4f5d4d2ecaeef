"""Angles as people write them: numbers in any locale, and the names of views."""

import math
import re
import unicodedata
from collections.abc import Iterable

# The way the object faces in the picture, from azimuth 0 in steps of 45.
VIEW_NAMES = ("front", "front-left", "left", "back-left", "back", "back-right", "right", "front-right")
# One of four named views covers a quarter of the circle.
QUARTER_SPREAD_DEG = 45.0

# How people and programs write an empty cell.
BLANKS = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-")

_VIEWS = {frozenset(name.split("-")): 45.0 * index for index, name in enumerate(VIEW_NAMES)}
# The last is the degree sign's byte in the Windows code pages.
_DEGREES = re.compile(r"\s*(degrees?|deg\.?|[°º˚\udcb0])$", re.IGNORECASE)
_PLAIN_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_GROUPED_NUMBER = re.compile(r"([+-]?[0-9]{1,3}(?:([.,'\u2019\s])[0-9]{3})(?:\2[0-9]{3})*)(?:(?!\2)[.,]([0-9]*))?")
_MINUS_SIGNS = str.maketrans("\u2212\u2013", "--")


def number(text: str, *, thousands: str = "") -> float:
    """A finite number, or NaN. A lone point or comma is a decimal mark, unless it is in `thousands`."""
    text = unicodedata.normalize("NFKC", text).strip().removeprefix("'").translate(_MINUS_SIGNS)
    plain = text.replace(",", ".")
    grouped = _GROUPED_NUMBER.fullmatch(text)
    if grouped and (grouped[2] in thousands or not _PLAIN_NUMBER.fullmatch(plain)):
        plain = f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or ''}"
    return value if _PLAIN_NUMBER.fullmatch(plain) and math.isfinite(value := float(plain)) else math.nan


def angle(text: str) -> float:
    """A number with or without a degree sign, or NaN."""
    return number(_DEGREES.sub("", text.strip()))


def says_degrees(text: str) -> bool:
    return bool(_DEGREES.search(text.strip()))


def view(text: str) -> float | None:
    """The azimuth that a name such as "front", "Rear Left" or "left_side" stands for."""
    name = text.casefold().replace("frontal", "front").replace("rear", "back")
    if not re.fullmatch(r"(front|back|left|right|side|view|profile|[-_ ])+", name):
        return None
    return _VIEWS.get(frozenset(re.findall("front|back|left|right", name)))


def view_spread_deg(azimuths_deg: Iterable[float]) -> float:
    """How far an object may be from its named view: less, once the diagonal views have names of their own."""
    return QUARTER_SPREAD_DEG / (2 if any(azimuth % 90 for azimuth in azimuths_deg) else 1)
