"""The types of the read API's responses, which the daemon, the CLI and the dashboard share.

A view is everything that one page or command shows. The daemon builds it as a frozen dataclass and
sends it as JSON, and `fetch` turns that back into the dataclass. Field names and their order are
the JSON's keys, some of which are public. A time is an ISO 8601 `str` or a `float` of Unix seconds.
"""

from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, ClassVar, TypeVar, cast, get_args, get_origin

from fleetward_core.client import DaemonClient
from fleetward_core.errors import FleetwardError


class View:
    """The base of every view. The API serves it at `views/NAME`."""

    NAME: ClassVar[str]


_Shape = TypeVar("_Shape")
_View = TypeVar("_View", bound=View)


def fetch(client: DaemonClient, view: type[_View], **choices: object) -> _View:
    return parse(view, client.view(view.NAME, **choices))


def parse(shape: type[_Shape], data: object) -> _Shape:
    """Builds a dataclass, or a list of them, from decoded JSON. Unknown keys are ignored.

    pydantic could do this, but importing it would slow `status --line`, which tmux runs often.
    """
    try:
        return cast(_Shape, _converter(cast(Any, shape))(data))
    except TypeError as error:
        raise FleetwardError(
            f"cannot read the daemon's response ({error}); restart it if it is older"
        ) from error


@cache
def _converter(annotation: Any) -> Callable[[Any], Any]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (list, Sequence):
        item = _converter(arguments[0])
        return lambda data: [item(each) for each in data]
    if origin is dict:
        value = _converter(arguments[1])
        return lambda data: {key: value(data[key]) for key in data}
    if origin is UnionType:  # only `X | None` is used
        present = _converter(arguments[0])
        return lambda data: None if data is None else present(data)
    if isinstance(annotation, type) and is_dataclass(annotation):
        members = {field.name: _converter(cast(Any, field.type)) for field in fields(annotation)}
        return lambda data: annotation(
            **{name: convert(data[name]) for name, convert in members.items() if name in data}
        )
    return lambda data: data
