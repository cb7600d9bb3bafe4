"""Reads the parts of chat messages, in any of their layouts."""

from collections.abc import Iterator
from typing import Any

from fleetward_core.content.json_values import json_objects, json_value
from fleetward_core.records import Attributes


def parts_of(messages: Any) -> Iterator[Attributes]:
    for message in json_objects(messages):
        content = message.get("parts", message.get("content"))
        if isinstance(content, str):
            is_list = content.startswith("[{")
            yield from (is_list and json_objects(json_value(content))) or [{"text": content}]
        else:
            yield from json_objects(content)
