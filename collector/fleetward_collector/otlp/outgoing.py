"""Prepares an OTLP request for forwarding: converts it to protobuf and removes pane bindings.

A binding is the secret that proves which pane a request came from, so it must stay on this host.
"""

import re
from base64 import b64encode
from typing import Any

from google.protobuf.json_format import ParseDict
from google.protobuf.message import Message
from opentelemetry.proto.common.v1.common_pb2 import KeyValue

from fleetward_collector.otlp.from_json import parse
from fleetward_collector.otlp.from_protobuf import REQUESTS
from fleetward_collector.otlp.redaction import redact_message
from fleetward_collector.otlp.request import Body
from fleetward_core.vocabulary import BINDING_ATTRIBUTE

_IDS = ("traceId", "spanId", "parentSpanId")
_HEX = re.compile(r"(?:[0-9a-fA-F]{2})*")
_NAME = BINDING_ATTRIBUTE.encode()
# Matches a binding in an attribute or in text, since an agent may print its environment.
_BINDING = re.compile(re.escape(_NAME) + rb"(?:%3[Dd]|[^0-9a-f]{1,16})([0-9a-f]{64})")
_MAX_BINDINGS = 1000  # each costs a pass over the request


def for_forwarding(body: Body, redact: bool = False) -> bytes:
    content = _without_bindings(body)
    if not redact:
        return content
    message = REQUESTS[body.signal].FromString(content)
    redact_message(message)
    return message.SerializeToString()


def _without_bindings(body: Body) -> bytes:
    message, content = REQUESTS[body.signal](), body.content
    if body.is_json:
        document = parse(content)
        _ids_to_base64(document)
        content = ParseDict(document, message, ignore_unknown_fields=True).SerializeToString()
    if _NAME not in content:
        return content
    values = set(_BINDING.findall(content))
    if len(values) > _MAX_BINDINGS:
        raise ValueError(f"it has over {_MAX_BINDINGS} values of {BINDING_ATTRIBUTE}")
    message.ParseFromString(content)
    _remove_bindings(message)
    content = message.SerializeToString()
    for value in values:
        content = content.replace(value, b"x" * len(value))  # the same length keeps it valid
    return content


def _remove_bindings(message: Message) -> None:
    for field, value in message.ListFields():
        if field.message_type is None:
            continue
        if isinstance(value, Message):
            _remove_bindings(value)
        elif field.message_type is KeyValue.DESCRIPTOR:
            for index in reversed(range(len(value))):
                if value[index].key == BINDING_ATTRIBUTE:
                    del value[index]
        else:
            for item in value:
                _remove_bindings(item)


def _ids_to_base64(node: Any) -> None:
    """OTLP/JSON has trace and span ids in hex, but protobuf's JSON parser expects base64."""
    if isinstance(node, list):
        for item in node:
            _ids_to_base64(item)
    elif isinstance(node, dict):
        for key, value in node.items():
            if key in _IDS:
                valid = isinstance(value, str) and _HEX.fullmatch(value)
                node[key] = b64encode(bytes.fromhex(value)).decode() if valid else ""
            elif key != "attributes":
                _ids_to_base64(value)
