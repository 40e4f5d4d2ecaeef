"""Lets a notebook show a record, without the record knowing how it is drawn."""

import functools


@functools.singledispatch
def as_html(record: object) -> str | None:
    """`report.notebook` registers a function for each kind of record. None makes a notebook show the `repr`."""
    return None


class Displayed:
    def _repr_html_(self) -> str | None:
        return as_html(self)
