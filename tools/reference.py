"""Write docs/reference.md from the public docstrings. `make reference` runs this."""

import functools
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jaxpose
from jaxpose.geometry.space import Space
from jaxpose.heads import circular
from jaxpose.inference.tracking import Tracker

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
# After these come the other names of `jaxpose.__all__`, so that a new one cannot be forgotten.
FIRST = ("load", "fit", "evaluate", "inspect", "refine", "smooth", "Model", "Predictions", "Evaluation", "Density")
# Public only to the rest of the package.
INNER = {"summary", "details", "category_table", "resolves", "in_unit", "degrees", "ring", "gaps", "solve", "Modes"}
INTRODUCTION = """# Python reference

This page is made from the docstrings by `make reference`, and the tests run its examples. Angles are in degrees, as
[angles](angles.md) defines them. A *pure* function works under `jax.jit`, `jax.vmap` and `jax.grad`. Bad input raises
`jaxpose.InputError`. The examples share these names:

```pycon
>>> import jax
>>> import numpy as np
>>> import jaxpose
>>> from jaxpose import circle, generative, metrics, rotations
>>> from jaxpose.data import synthetic
>>> from jaxpose.heads import circular
>>> model = jaxpose.load("any")
>>> image = synthetic.render(7, 60)  # toy car number 7 at an azimuth of 60, as RGB pixels
```"""


def markdown(docstring: str) -> Iterator[str]:
    for block in docstring.split("\n\n"):
        title, _, rest = block.partition("\n")
        if block.startswith(">>>"):
            yield f"```pycon\n{block}\n```"
        elif title == "Args:":
            rows = (entry.split(": ", 1) for entry in re.split(r"\n(?=\S)", textwrap.dedent(rest)))
            yield table("argument", {name: " ".join(text.split()) for name, text in rows})
        elif title == "Returns:":
            yield f"**Returns:** {textwrap.dedent(rest)}"
        else:
            yield block


def table(heading: str, rows: dict[str, str]) -> str:
    return "\n".join(
        [f"| {heading} | meaning |", "|---|---|", *(f"| `{key}` | {text} |" for key, text in rows.items())]
    )


def signature(function: Any) -> str:
    """Without annotations, which are long, and which each Python version prints in its own way."""
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([one.replace(annotation=one.empty) for one in parameters if one.name != "self"]))


def attributes(kind: type) -> dict[str, str]:
    """The fields that have a comment above them, and the properties that have a docstring."""
    fields = re.findall(r"((?:^    # .*\n)+)    (\w+): ", inspect.getsource(kind), re.MULTILINE)
    rows = {name: " ".join(comment.replace("    # ", "").split()) for comment, name in fields}
    for name, member in vars(kind).items():
        if isinstance(member, property | functools.cached_property) and member.__doc__ and not name.startswith("_"):
            rows[name] = " ".join(member.__doc__.split())
    return rows


def members(owner: Any) -> Iterator[tuple[str, Any]]:
    """A module's `__all__`, or else the functions and classes that a module or class defines and documents."""
    if inspect.ismodule(owner) and hasattr(owner, "__all__"):
        yield from ((name, getattr(owner, name)) for name in owner.__all__)
        return
    home = owner.__name__ if inspect.ismodule(owner) else owner.__module__
    for name, member in vars(owner).items():
        if callable(member) and getattr(member, "__module__", None) == home and own_docstring(member):
            yield from [] if name.startswith("_") or name in INNER else [(name, member)]


def own_docstring(item: Any) -> str:
    """A dataclass or a named tuple that has none is given its signature for one."""
    text = inspect.cleandoc(item.__doc__ or "")
    return "" if text.startswith(f"{item.__name__}(") else text


def section(name: str, item: Any, level: int) -> Iterator[str]:
    yield f"{'#' * level} `{name}`"
    made_by_users = name.rpartition(".")[2] in ("Convention", "Sample", "Keypoints", "Circle", "Rotations")
    if made_by_users or not (inspect.ismodule(item) or inspect.isclass(item)):
        yield textwrap.fill(name + signature(item), 112, initial_indent=" " * 4, subsequent_indent=" " * 8)
    yield from filter(None, markdown(own_docstring(item)))
    if hasattr(item, "_fields"):
        yield f"It is a named tuple of {', '.join(f'`{field}`' for field in item._fields)}."
    if item is jaxpose.generative.Settings:
        yield "[The method's page](fenzi.md) explains each setting."
    elif inspect.isclass(item) and "Args:" not in own_docstring(item) and (rows := attributes(item)):
        yield table("attribute", rows)
    if inspect.ismodule(item) or inspect.isclass(item):
        for inner, member in members(item):
            yield from section(f"{name.rpartition('.')[2]}.{inner}", member, level + 1)


def page() -> str:
    items = {f"jaxpose.{name}": getattr(jaxpose, name) for name in (*FIRST, *sorted(jaxpose.__all__))}
    items |= {"Tracker": Tracker, "Space": Space, "jaxpose.heads.circular": circular}
    contents = " · ".join(f"[`{name.rpartition('.')[2]}`](#{name.lower().replace('.', '')})" for name in items)
    sections = (block for name, item in items.items() for block in section(name, item, 2))
    return "\n\n".join([INTRODUCTION, contents, *sections]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
