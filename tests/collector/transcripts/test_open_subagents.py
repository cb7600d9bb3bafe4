import time

from fleetward_collector.ingest import Ingest
from fleetward_collector.steps import Step, StepKind
from fleetward_collector.transcripts.feed import TranscriptFeed
from fleetward_collector.transcripts.subagents import OpenSubagents
from fleetward_core.binding import Binder
from fleetward_store.writer import Writer
from tests.support.fake_transcript import ClaudeTranscript, Transcript


def test_an_end_that_is_read_before_the_steps_it_follows_still_ends_the_subagent():
    def step(kind, at, subagent):
        return Step(kind, at, "claude", "talk", subagent=subagent)

    subagents = OpenSubagents()
    subagents.follow([step(StepKind.TURN_ENDED, 9, "a"), step(StepKind.PROMPT, 1, None)])
    subagents.follow(step(StepKind.TOOL_CALL, at, name) for at in (2, 5) for name in "ab")
    assert subagents.started_at == {"talk/b": 2}


def test_a_subagent_that_was_running_before_we_looked_is_watched_until_it_ends(database, tmp_path):
    now, parent = time.time(), ClaudeTranscript(tmp_path)

    def end(name):
        fields = f"<task-id>{name}</task-id><status>killed</status>"
        parent.prompt(f"<task-notification>{fields}</task-notification>", now - 50)

    for name, age_s in {"aofadeadprocess": 900, "aended": 200, "arunning": 100}.items():
        own = Transcript(parent.file.with_suffix("") / f"subagents/agent-{name}.jsonl")
        row = {"type": "user", "sessionId": parent.id, "isSidechain": True, "agentId": name}
        own.write(row | {"message": {"content": "Investigate"}}, now - age_s)
    end("aended")
    feed = TranscriptFeed(parent.file, "claude", parent.id, "api", since=now - 600)
    with Writer(database) as writer:
        ingest = Ingest(writer, Binder("secret"), time.time)
        feed.export(ingest, now)
        end("arunning")
        feed.export(ingest, now + 10)
    live = database.read("SELECT subagent, kind FROM events WHERE origin = 'bound' ORDER BY seq")
    assert [tuple(row.values()) for row in live.to_pylist()] == [
        ("arunning", "run_started"),
        ("arunning", "turn_ended"),
    ]
