"""A model's card, for people to read."""

from collections.abc import Iterator, Mapping
from typing import Any

from jaxpose.records.card import Card, HeldOutError

_HELD_OUT = {
    "instance": "on instances left out of training",
    "image": "on pictures left out of training. No instance is named, so this is optimistic if an object "
    "appears in several pictures. An `instance` column keeps each object's pictures together",
    "angle": "on viewpoints left out of training. No whole instance could be, so this is optimistic for new ones",
}


def _errors(held_out: HeldOutError) -> str:
    interval = (
        " (likely {:.1f} to {:.1f})".format(*held_out.mean_error_interval) if held_out.mean_error_interval else ""
    )
    whole = f"; whole rotation, mean {held_out.rotation_mean_error:.1f}" if held_out.rotation_mean_error else ""
    return f"mean {held_out.mean_error:.1f}{interval}, median {held_out.median_error:.1f} degrees{whole}"


def _arcs(arcs: list[list[float]]) -> str:
    return ", ".join(f"{first:.0f} to {last:.0f}" for first, last in arcs)


def fit_notes(card: Card, axis_deg: float, mirrored: bool) -> Iterator[tuple[str, bool]]:
    """What `fit` has to say, and whether each is a problem."""
    if start := card.started_from:
        zero = f" Its azimuth 0 is your {start.offset_deg:.0f}." if start.offset_deg and start.trust else ""
        weight = f"keep a weight of {start.trust:.0%}" if start.trust else "are not used, as your labels do better"
        yield f"Started from the network of {start.name}. Its own azimuths {weight}.{zero}", False
    plane = f"used, with the plane of symmetry at {axis_deg:.0f} degrees" if mirrored else "not used"
    yield f"Mirrored pictures are {plane}.", False
    if card.unlabelled_arcs:
        yield (
            f"There are no labels between the azimuths {_arcs(card.unlabelled_arcs)}. Add some if you need those.",
            True,
        )
    if card.held_out:
        yield f"Held-out error: {_errors(card.held_out)}, {_HELD_OUT[card.held_out.grouped_by]}.", False
        if card.held_out.too_few:
            yield "The held-out error rests on too few objects to be relied on. Label more to measure it.", True


def facts(info: Mapping[str, Any]) -> list[tuple[str, str]]:
    """A title and a value for each entry that is set. What a person needs most comes first."""
    rest = dict(info)
    held_out, sources = rest.pop("held_out"), rest.pop("sources", [])
    lines = [
        ("category", rest.pop("category") or "none"),
        ("angles", rest.pop("angles")),
        ("terms", rest.pop("terms")),
        ("about", rest.pop("about", None)),
        ("held-out error", held_out and f"{_errors(HeldOutError(**held_out))}, {_HELD_OUT[held_out['grouped_by']]}"),
        ("no labels between", _arcs(rest.pop("unlabelled_arcs", []))),
        *((key.replace("_", " "), value) for key, value in rest.items()),
        *(("source", "{name}. {licence}. {credit}".format(**source)) for source in sources),
    ]
    return [(title, _phrase(value)) for title, value in lines if value not in (None, "", {}, [])]


def _phrase(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key}={_phrase(entry)}" for key, entry in value.items() if entry is not None)
    if isinstance(value, list | tuple):
        return ", ".join(map(_phrase, value))
    return f"{value:g}" if isinstance(value, float) else str(value)
