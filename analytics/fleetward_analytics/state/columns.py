"""Reads a dataclass's public fields as the columns of a row."""

from collections.abc import Callable
from dataclasses import fields
from operator import attrgetter
from typing import Any, get_args

Row = tuple[Any, ...]


def column_types(state: type) -> dict[str, type]:
    """Maps each public field to its type. Any of them may also be None."""
    return {
        each.name: (get_args(each.type) or (each.type,))[0]
        for each in fields(state)
        if each.init and not each.name.startswith("_")
    }


def row_reader(state: type) -> Callable[[Any], Row]:
    return attrgetter(*column_types(state))
