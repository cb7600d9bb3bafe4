"""The messages between a child daemon and its parent, and their encoding.

The fields' names are the JSON keys, which hosts of different versions must agree on.
"""

import gzip
import zlib
from collections.abc import Iterator
from typing import Any, Literal

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from pydantic import BaseModel, Field, ValidationError

from fleetward_collector.own_records import DAEMON_RESOURCE
from fleetward_core.client import Row
from fleetward_core.errors import FleetwardError
from fleetward_core.incidents import Decision, Incident, StateInterval
from fleetward_core.vocabulary import Activity, Mode, State

HOST_HEADER = "Fleetward-Host"
ROUTES = "/hosts/v1"
MAX_REPORT_BYTES = 64 * 2**20

_EVENT = "fleetward.host.report.v1"


class RemoteInstance(BaseModel):
    """The facts about an instance that the cross-host rules need."""

    instance: str
    activity: Activity
    mid_turn: bool
    hit: bool  # it has just had a provider's error, or died
    is_paused: bool
    unbound: bool
    waits_on: str | None
    waits_since: float | None
    step_at: float | None
    work_at: float | None


class SummaryRow(BaseModel, extra="allow"):
    """An instance's row in `status`. Only the fields that the parent reads are checked."""

    instance: str
    state: State | None
    activity: Activity | None
    is_open: bool
    is_over: bool
    assessed_at: float | None
    last_seen_at: float | None


class Snapshot(BaseModel):
    """A host's current state. Each snapshot replaces the previous one."""

    sent_at: float
    ticked_at: float | None
    version: str
    mode: Mode
    paused: list[str]
    instances: list[SummaryRow]
    sightings: list[RemoteInstance]  # the input of the cross-host rules
    kpis: list[Row]


class IncidentRecord(BaseModel):
    incident: Incident
    decisions: list[Decision]  # all of them, in order


class HostReport(BaseModel):
    """A snapshot, with the incidents and states that changed since the last stored report."""

    snapshot: Snapshot
    cases: list[IncidentRecord]
    states: list[StateInterval]


class WaitFault(BaseModel):
    """Why an instance's wait for a peer cannot end."""

    waits_on: str
    fault: str
    unbound: bool


class Directive(BaseModel):
    """What the parent tells a child: its cross-host findings, and whether the fleet is paused."""

    waits: dict[str, WaitFault] = Field(default_factory=dict)
    deadlocked: list[str] = Field(default_factory=list)  # its instances in a lasting cycle
    outage: bool = False
    paused: bool = False


class IncidentVersion(BaseModel):
    """The incident that the operator saw, so an answer cannot apply to a later decision."""

    id: int
    detected_at: float
    decisions: int


class RemoteCommand(BaseModel):
    """A call to the parent's API about a child's instance or incident, for the child to run."""

    id: str
    # No other call is forwarded.
    kind: Literal["answer", "escalations", "steer", "requests", "peek", "send", "choices"]
    incident: IncidentVersion | None = None
    content: dict[str, Any]


class CommandReply(BaseModel):
    id: str
    ok: bool
    result: str


class PollRequest(BaseModel):
    """A child's long poll, which carries its replies to earlier commands."""

    answers: list[CommandReply]
    paused: bool  # the child's current value; the poll returns when the parent's differs
    wait_s: float = Field(ge=0, le=60)


class PollResponse(BaseModel):
    ruling: Directive
    orders: list[RemoteCommand]


def as_otlp(host: str, report: HostReport) -> bytes:
    """A gzipped OTLP request of one log record."""
    request = ExportLogsServiceRequest()
    logs = request.resource_logs.add()
    for key, value in (DAEMON_RESOURCE | {"host.name": host}).items():
        logs.resource.attributes.add(key=key).value.string_value = value
    record = logs.scope_logs.add().log_records.add(event_name=_EVENT)
    record.time_unix_nano = round(report.snapshot.sent_at * 1e9)
    record.body.string_value = report.model_dump_json()
    return gzip.compress(request.SerializeToString(), compresslevel=1)


def reports_in(body: bytes, is_gzipped: bool) -> Iterator[HostReport]:
    try:
        if is_gzipped:
            unzip = zlib.decompressobj(wbits=31)
            body = unzip.decompress(body, MAX_REPORT_BYTES)
            if not unzip.eof:
                raise FleetwardError("the report is cut short, or too large")
        request = ExportLogsServiceRequest.FromString(body)
    except (zlib.error, DecodeError) as error:
        raise FleetwardError(f"not an OTLP request in protobuf: {error}") from error
    for logs in request.resource_logs:
        for record in (record for scope in logs.scope_logs for record in scope.log_records):
            if record.event_name != _EVENT:
                raise FleetwardError(f"this parent reads only {_EVENT}; upgrade it first")
            try:
                yield HostReport.model_validate_json(record.body.string_value)
            except ValidationError as error:
                where = ".".join(map(str, error.errors()[0]["loc"]))
                raise FleetwardError(
                    f"this parent cannot read the report at {where!r}; upgrade it first"
                ) from error


def qualified(instance: str, host: str) -> str:
    """The name under which the parent shows a child's instance."""
    return f"{instance}@{host}"
