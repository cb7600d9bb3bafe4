"""What the collector reads from a tool call's arguments and result."""

import json

import pytest

from fleetward_collector.fingerprints import (
    CallContent,
    call_content,
    fingerprints,
    request_fields,
    work_out_together,
)
from fleetward_collector.mapper import Mapper
from fleetward_collector.otlp.from_json import decode_json
from fleetward_collector.steps import TRANSCRIPT_SCOPE, Step, StepKind, as_batch
from fleetward_core.content.arguments import parsed
from fleetward_core.events import EventKind
from fleetward_core.sketch import SIZE, likeness, pieces_of
from tests.support import otlp

UNITTEST = """F
======================================================================
FAIL: test_total (test_shop.TotalTest.test_total)
----------------------------------------------------------------------
Traceback (most recent call last):
  File "/src/test_shop.py", line {line}, in test_total
    self.assertEqual(total(cart), 450)
AssertionError: {value} != 450

Ran 1 test in 0.00{line}s

FAILED (failures=1)
"""
FAILING = UNITTEST.format(line=9, value=400)


def shell(command, result, **options):
    return fingerprints("bash", {"command": command}, result, **options)


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("Bash", {"command": "cd /app && CI=1 timeout 60 npm test | tail"}, ("run", "npm", None)),
        ("shell", {"command": ["bash", "-lc", "pytest tests/a.py"]}, ("run", "pytest", "a.py")),
        ("exec_command", '{"cmd": "# look\\nsed -n 1,9p src/a.py"}', ("read", "sed", "a.py")),
        ("bash", {"command": "sed -i 's/a/b/' a.py"}, ("edit", "sed", "a.py")),
        ("bash", {"command": "echo 'x = 1' >> /app/a.py"}, ("edit", "echo", "a.py")),
        ("bash", {"command": "awk '$1 > 2' a.csv 2>/dev/null"}, ("read", "awk", "a.csv")),
        ("bash", {"command": "git log -3"}, ("read", "git", None)),
        ("bash", {"command": "ls -R | grep pom"}, ("search", "ls", None)),
        ("Edit", {"file_path": "/app/a.py", "new_string": "x"}, ("edit", None, "a.py")),
        ("str_replace_editor", {"command": "view", "path": "/app/a.py"}, ("read", None, "a.py")),
        ("apply_patch", "*** Begin Patch\n*** Update File: b/a.py\n", ("edit", None, "a.py")),
        ("web_search", {"query": "tea prices"}, ("search", None, None)),
        ("browser", {"task": "Open the page and find what the tea costs"}, ("ask", None, None)),
        ("task_done", {}, ("finish", None, None)),
        ("submit_order", {"id": 7}, ("other", None, None)),
        (None, [[1], None], ("other", None, None)),
    ],
)
def test_a_call_has_a_purpose_a_program_and_a_file(tool, arguments, expected):
    fields = request_fields(tool, arguments)
    assert (fields["purpose"], fields["program"], fields["file"]) == expected


@pytest.mark.parametrize(
    ("result", "line"),
    [
        (FAILING, "AssertionError: 400 != 450"),
        (
            "FAILED t.py::test_a - assert 1\n=== 1 failed in 2s ===",
            "FAILED t.py::test_a - assert 1",
        ),
        ("--- FAIL: TestSum (0.00s)\nFAIL\n", "--- FAIL: TestSum (0.00s)"),
        ("error[E0308]: mismatched types\n --> a.rs:2:5", "error[E0308]: mismatched types"),
        ("a.ts(3,1): error TS2304: No name 'x'.", "a.ts(3,1): error TS2304: No name 'x'."),
        ("bash: line 12: mvn: command not found", "bash: line 12: mvn: command not found"),
    ],
)
def test_a_failure_behind_a_pipe_is_read_from_the_result(result, line):
    prints = shell("./check 2>&1 | tail -20", result)
    assert prints["failure"] is not None
    assert prints["error_line"] == line


@pytest.mark.parametrize(
    ("tool", "arguments", "result"),
    [
        ("bash", {"command": "cat test.log"}, FAILING),
        ("bash", {"command": "docker logs web | tail"}, FAILING),
        ("bash", {"command": "grep -r Error ."}, "ValueError: no such tea"),
        ("Read", {"file_path": "errors.txt"}, "Error: this file lists our errors"),
        ("bash", {"command": "./report"}, "We fixed an error: the tests no longer fail."),
        ("bash", {"command": "npm test | tail"}, "Error: no database (expected)\n12 passed"),
    ],
)
def test_text_that_mentions_errors_is_no_failure(tool, arguments, result):
    assert fingerprints(tool, arguments, result)["failure"] is None


def test_a_failure_is_the_same_under_other_numbers_and_options():
    verbose = "test_total (test_shop.TotalTest) ... FAIL\n" + UNITTEST.format(line=12, value=425)
    assert (
        shell("python -m unittest -v | tail", verbose)["failure"]
        == (shell("python -m unittest", FAILING, failed=True)["failure"])
    )


@pytest.mark.parametrize(
    "change", [("test_total", "test_tax"), ("AssertionError", "KeyError"), ("res=1", "res=2")]
)
def test_another_test_error_or_tally_is_another_failure(change):
    assert shell("make", FAILING.replace(*change))["failure"] != shell("make", FAILING)["failure"]


@pytest.mark.parametrize(
    ("command", "result", "expected"),
    [
        ("grep -r tea .", "", True),
        ("grep -r tea .", "Exit code 1", True),
        ("find_file tea", 'No matches found for "tea" in /app', True),
        ("mvn test", "bash: mvn: command not found", True),
        ("grep -r found .", "a.py: raise KeyError('not found')", False),
        ("mkdir build", "", False),
    ],
)
def test_a_call_can_find_nothing(command, result, expected):
    assert shell(command, result)["found_nothing"] is expected


def test_a_sketch_is_bounded_and_the_same_in_every_release():
    assert shell("ls", "tea, cake")["result_sketch"] == "b2d75d01"
    long = "\n".join(f"line {number} of the menu" for number in range(100_000))
    assert len(shell("cat menu", long)["result_sketch"]) == 4 * SIZE


def test_results_are_alike_in_spite_of_line_numbers():
    def sketched(first_line, dishes):
        text = "\n".join(f"{first_line + n}\tserve(dish_{n})" for n in dishes)
        return pieces_of(shell("nl menu.py", text)["result_sketch"])

    assert likeness(sketched(1, range(60)), sketched(8, range(62))) > 0.8
    assert likeness(sketched(1, range(60)), sketched(1, range(60, 120))) < 0.1


def test_a_secret_is_redacted_before_its_command_is_cut():
    command = f"curl {'-v ' * 45} -H 'x-key: ghp_{'a1B2' * 9}' localhost"
    assert "ghp_" not in request_fields("bash", {"command": command})["command_line"]


def test_a_result_that_telemetry_lacked_follows_from_the_transcript_once():
    mapper, events = Mapper(), []
    for scope, result in (("otlp", None), (TRANSCRIPT_SCOPE, FAILING), (TRANSCRIPT_SCOPE, FAILING)):
        call = {"tool": "Bash", "arguments": {"command": "make | tail"}, "result": result}
        batch = as_batch([Step(StepKind.TOOL_CALL, 5, "claude", "talk", key="a", **call)], scope)
        mapper.map_history(batch)
        events += batch.events
    call, result, repeat = events
    assert (call.kind, call.error_line) == (EventKind.TOOL_CALL, None)
    assert (result.kind, result.error_line) == (EventKind.TOOL_RESULT, "AssertionError: 400 != 450")
    assert repeat.id == call.id != result.id


@pytest.mark.parametrize("excerpts", [True, False])
def test_no_event_leaves_the_mapper_with_its_whole_content(excerpts):
    long = "word " * 2000
    call = {"tool": "Write", "arguments": {"file_path": "a.py", "content": long}, "key": "a"}
    steps = [
        Step(StepKind.PROMPT, 1, "claude", "talk", message=long),
        Step(StepKind.TOOL_STARTED, 2, "claude", "talk", **call),
        Step(StepKind.TOOL_CALL, 3, "claude", "talk", result=long, **call),
        Step(StepKind.TURN_ENDED, 4, "claude", "talk", ok=True, message=long),
    ]
    batch = as_batch(steps, TRANSCRIPT_SCOPE)
    Mapper(excerpts=excerpts).map_history(batch)
    texts = [text for event in batch.events for text in (event.input_text, event.output_text)]
    hundreds = [len(text) // 100 for text in texts if text is not None]
    assert hundreds == ([20, 6, 6, 8, 20] if excerpts else [])


def test_a_call_that_is_seen_again_keeps_nothing_of_its_earlier_result():
    arguments = '{"command": "make test"}'
    request_fields("bash", arguments)["deliberate_wait"] = True
    fingerprints("bash", arguments, FAILING)
    again = fingerprints("bash", arguments)
    assert again == fingerprints("bash", {"command": "make test"})
    assert (again["deliberate_wait"], again["result_exact"]) == (False, None)


CALLS = [
    ("bash", '{"command": "make test"}', FAILING),
    ("bash", '{"command": "make test"}', "OK"),
    ("bash", '{"command": "make test"}', FAILING),
    ("Read", {"file_path": "a.py"}, {"lines": ["x = 1"]}),
    ("Grep", '{"pattern": "x"}', None, 12),
    ("bash", None),
]


def test_calls_that_are_worked_out_together_get_the_fingerprints_that_they_would_alone():
    # Arguments that are not text are not remembered, so these share nothing with the others.
    alone = [fingerprints(tool, parsed(arguments), *rest) for tool, arguments, *rest in CALLS]
    contents = work_out_together(enumerate(call_content(*call) for call in CALLS)).values()
    assert [content.steps_done for content in contents] == [len(CallContent.STEPS)] * len(CALLS)
    assert [content.fingerprints() for content in contents] == alone
    assert len({prints["result_exact"] for prints in alone}) == len(CALLS) - 1


def test_each_span_of_a_batch_gets_its_own_content():
    whole = otlp.tool_span("make", "no rule")
    batch = decode_json(otlp.traces(whole, otlp.tool_span("ls", "Makefile"), whole)).batch
    Mapper().map_history(batch)
    calls = [(event.command_line, event.output_text) for event in batch.events]
    assert calls == [("make", "no rule"), ("ls", "Makefile"), ("make", "no rule")]


DEEP = "[" * 1000 + "]" * 1000


def test_a_command_of_deeply_nested_lists_is_still_a_call():
    prints = fingerprints("shell", f'{{"command": ["make", 1, {DEEP}]}}', "done")
    assert (prints["program"], prints["command_line"]) == ("make", "make 1 nested")


def test_a_deeply_nested_result_in_a_models_messages_is_still_a_call():
    asked = {"role": "assistant", "parts": [{"type": "tool_call", "id": "a", "name": "get"}]}
    told = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "a", "response": "?"}]}
    messages = json.dumps([asked, told]).replace('"?"', DEEP)
    chat = otlp.span("chat", **{"gen_ai.input.messages": messages})
    batch = decode_json(otlp.traces(chat)).batch
    Mapper().map_history(batch)
    assert [event.name for event in batch.events if event.kind == EventKind.TOOL_CALL] == ["get"]
