"""OTLP requests for tests: small hand-made ones, and the ones that real clients sent."""

import gzip
import json
from http.client import HTTPConnection
from itertools import count

from fleetward_collector.otlp.from_json import decode_json, parse
from fleetward_collector.otlp.from_protobuf import decode_protobuf
from tests.support import FIXTURES
from tests.support.scenario import START

JSON, PROTOBUF = "application/json", "application/x-protobuf"
_span_ids = count(1)


def attributes(values):
    return [{"key": key, "value": {"stringValue": str(value)}} for key, value in values.items()]


def span(operation, at=START, conversation="run-1", parent="f" * 16, **values):
    named = {"gen_ai.operation.name": operation, "gen_ai.conversation.id": conversation}
    return {
        "traceId": conversation.encode().hex()[-32:].rjust(32, "1"),
        "spanId": f"{next(_span_ids):016x}",
        "parentSpanId": parent,
        "name": operation,
        "startTimeUnixNano": str(int((at - 1) * 1e9)),
        "endTimeUnixNano": str(int(at * 1e9)),
        "attributes": attributes(named | values),
    }


def tool_span(command="ls", result="the same listing", tool="bash", **options):
    call = {
        "gen_ai.tool.name": tool,
        "gen_ai.tool.call.arguments": json.dumps({"command": command}),
        "gen_ai.tool.call.result": result,
    }
    return span("execute_tool", **options, **call)


def traces(*spans, resource=None):
    source = {"attributes": attributes({"service.name": "test"} | (resource or {}))}
    return {"resourceSpans": [{"resource": source, "scopeSpans": [{"spans": list(spans)}]}]}


def recorded(client):
    """The signal, media type and body of each request of a client's scripted turn."""
    for file in sorted((FIXTURES / "otlp" / client).iterdir()):
        signal, form = file.name.split("-")[1].split(".")[:2]
        yield signal, JSON if form == "json" else PROTOBUF, gzip.decompress(file.read_bytes())


def decoded(signal, media_type, body):
    return decode_json(parse(body)) if media_type == JSON else decode_protobuf(signal, body)


def send(port, path, body=None, method="POST", **headers):
    """Returns the response, with its body as `content`."""
    if isinstance(body, dict):
        body = json.dumps(body).encode()
    headers = {"Content-Type": JSON} | {k.replace("_", "-"): v for k, v in headers.items()}
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        response.content = response.read()
        return response
    finally:
        connection.close()
