"""Reads the chat messages that a model was sent, from attributes, span events or log records.

They give the task, and the tool calls of a program that traces only its model's client.
"""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fleetward_collector.dialects.base import text
from fleetward_core.content.json_values import json_object, json_objects, json_value
from fleetward_core.genai.attributes import INPUT_MESSAGES, OUTPUT_MESSAGES
from fleetward_core.genai.message_parts import parts_of
from fleetward_core.records import Attributes, Log, Span

_ROLES = {f"gen_ai.{role}.message": role for role in ("user", "assistant", "tool")}
# OpenInference and OpenLLMetry give each field of each message an attribute of its own.
_FLAT_FIELD = re.compile(r"(?:llm\.input_messages|gen_ai\.prompt)\.(\d{1,6})\.(?:message\.)?(.+)")
_FIRST_MESSAGE = (INPUT_MESSAGES, "llm.input_messages.0.message.role", "gen_ai.prompt.0.role")
_FLAT_ANSWER = (
    "llm.output_messages.0.message.content",
    "llm.output_messages.0.message.contents.0.message_content.text",
    "gen_ai.completion.0.content",
)
_FLAT_CALL = re.compile(r"tool_calls\.(\d+)\.(?:tool_call\.)?(?:function\.)?(id|name|arguments)")


class AnsweredCall(NamedTuple):
    key: str  # the same in every later request that repeats the conversation
    name: str | None
    arguments: Any
    result: Any
    id: str | None


@dataclass(slots=True)
class ModelInput:
    """What is new in one request to a model: the messages after the model's last answer."""

    prompt: str | None = None
    calls: list[AnsweredCall] = field(default_factory=list)
    _asked: list[Attributes] = field(default_factory=list)
    _length: int = 0
    _log_ids: set[int] = field(default_factory=set)

    @property
    def is_empty(self) -> bool:
        return not self._length

    def add_log(self, log: Log) -> None:
        if log.id not in self._log_ids:
            self._log_ids.add(log.id)
            for message in _event_messages(log.name, log.attributes, json_object(log.body)):
                self.add(message)

    def add(self, message: Attributes) -> None:
        self._length += 1
        role, parts = message.get("role"), list(parts_of([message]))
        if role == "assistant":
            self.prompt, self.calls = None, []
            self._asked = [
                call | json_object(call.get("function"))
                for call in json_objects(message.get("tool_calls"))
            ] + [part for part in parts if part.get("type") == "tool_call"]
        elif answers := [part for part in parts if part.get("type") == "tool_call_response"]:
            for part in answers:
                self._answer(part.get("id"), part.get("response", part.get("result")))
        elif role == "tool":
            self._answer(message.get("tool_call_id", message.get("id")), message.get("content"))
        elif role == "user":
            words = (part.get("text", part.get("content")) for part in parts)
            self.prompt = next((one for one in words if isinstance(one, str)), None)

    def _answer(self, call_id: Any, result: Any) -> None:
        if call := next((one for one in self._asked if one.get("id") == call_id), None):
            self._asked.remove(call)
            # Some models number the calls of each answer anew.
            key = f"{text(call_id)} {self._length} {len(self.calls)}"
            self.calls.append(
                AnsweredCall(
                    key, text(call.get("name")), call.get("arguments"), result, text(call_id)
                )
            )


def input_of(span: Span, values: Attributes, logged: ModelInput | None = None) -> ModelInput | None:
    """The input of a model call, if it is known. `logged` is what its log records have told."""
    if logged and not logged.is_empty:
        return logged
    messages = _flat_messages(values)
    if INPUT_MESSAGES in values:
        messages = json_objects(json_value(values[INPUT_MESSAGES])) or messages
    for event in () if messages else span.events:
        messages += _event_messages(event["name"], event["attributes"], event["attributes"])
    if not messages:
        return None
    sent = logged or ModelInput()
    for message in messages:
        sent.add(message)
    return sent


def has_messages(log: Log) -> bool:
    return log.name in _ROLES or INPUT_MESSAGES in log.attributes


def has_input(values: Attributes) -> bool:
    """Whether a model call's attributes hold its messages."""
    return not values.keys().isdisjoint(_FIRST_MESSAGE)


def answer_in(values: Attributes) -> str | None:
    """The words of a model's answer, without its tool calls and its reasoning."""
    if OUTPUT_MESSAGES not in values:
        for key in _FLAT_ANSWER:
            if isinstance(answer := values.get(key), str):
                return answer
        return None
    parts = parts_of(json_value(values[OUTPUT_MESSAGES]))
    words = (p.get("text", p.get("content")) for p in parts if p.get("type", "text") == "text")
    return "\n".join(each for each in words if isinstance(each, str))


def _event_messages(name: str, values: Attributes, body: Attributes) -> list[Attributes]:
    if role := _ROLES.get(name):
        return [body | {"role": role}]
    return json_objects(json_value(values.get(INPUT_MESSAGES)))


def _flat_messages(values: Attributes) -> list[Attributes]:
    names = " ".join(values)
    if "llm.input_messages." not in names and "gen_ai.prompt." not in names:  # for speed alone
        return []
    messages: dict[int, Attributes] = {}
    calls: dict[int, dict[str, Attributes]] = {}
    for key, value in values.items():
        if found := _FLAT_FIELD.fullmatch(key):
            position, name = int(found[1]), found[2]
            message = messages.setdefault(position, {})
            if call := _FLAT_CALL.fullmatch(name):
                calls.setdefault(position, {}).setdefault(call[1], {})[call[2]] = value
            else:
                message["content" if name.endswith("message_content.text") else name] = value
    return [
        messages[position] | {"tool_calls": list(calls.get(position, {}).values())}
        for position in sorted(messages)
    ]
