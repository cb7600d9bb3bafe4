"""Watches the agent of `exec`: its process, the tools that it runs, and its transcript."""

import os
from collections import Counter
from contextlib import suppress
from pathlib import Path

from fleetward_collector.clients import LOCATORS
from fleetward_collector.hooks import Hook
from fleetward_collector.ingest import Ingest
from fleetward_collector.panes.conditions import PaneCondition
from fleetward_collector.panes.exporter import PaneExporter
from fleetward_collector.panes.tracker import HEARTBEAT_S, PaneReport
from fleetward_collector.transcripts.feed import TranscriptFeed, lag_for
from fleetward_collector.transcripts.finder import UNREADABLE
from fleetward_collector.transcripts.locator import CONVERSATION_ID
from fleetward_core.events import EventKind
from fleetward_core.vocabulary import Activity
from fleetward_terminal.headless import HeadlessAgent
from fleetward_terminal.processes import AgentProcess, ProcessTable, ToolSampler, profile_of_command


class HeadlessWatcher:
    def __init__(self, agent: HeadlessAgent, ingest: Ingest, reads_transcript: bool) -> None:
        self._agent = agent
        self._ingest = ingest
        self._locator = LOCATORS.get(agent.profile.name) if reads_transcript else None
        self._export = PaneExporter(ingest)
        self._feed: TranscriptFeed | None = None
        self._samplers: dict[int, ToolSampler] = {}  # of the latest process, by its pid
        self._reported: PaneReport | None = None

    def instance_of(self, hook: Hook) -> str | None:
        """A client that one of its tools started is in another process group."""
        is_own = hook.client == self._agent.profile.name and hook.group == os.getpgrp()
        return self._agent.instance if is_own else None

    def take(self, hook: Hook) -> None:
        """Its transcript and telemetry hold every step, so a hook only names the conversation."""
        if self.instance_of(hook):
            self._identify(hook.conversation)

    def poll(self, now: float) -> None:
        process, table = self._agent.process, ProcessTable()
        if process is None or self._agent.is_changing:
            return
        self._identify(
            self._agent.conversation or self._ingest.conversation_of(self._agent.instance)
        )
        with suppress(*UNREADABLE):  # its process has just ended
            self._find_transcript(process, table)
        if self._feed:
            self._feed.export(self._ingest, now, last=not process.is_alive())
        # Any other command may be silent for good reasons, such as waiting for its next input.
        if self._agent.is_resumable:
            self._report(process, table, now)

    def _identify(self, conversation: str | None) -> None:
        if conversation and CONVERSATION_ID.fullmatch(conversation):
            self._agent.conversation = conversation

    def _find_transcript(self, started: AgentProcess, table: ProcessTable) -> None:
        if self._locator is None:
            return
        tree = table.tree(started.process.pid)  # a wrapper such as `npx` may have started it
        clients = (one for one in tree if profile_of_command(one.cmdline(), [started.profile]))
        locator = self._locator(next(clients, started.process))
        self._identify(locator.own_conversation())
        if (conversation := self._agent.conversation) is None:
            return
        file = max(locator.files_of(conversation), key=locator.written_at, default=None)
        self._agent.transcript_is_lost = file is None or not locator.can_resume(file)
        if file and not (self._feed and self._feed.file == file):
            client, instance = started.profile.name, self._agent.instance
            lag_s = lag_for(locator.environment)
            self._feed = TranscriptFeed(
                file, client, conversation, instance, lag_s, locator.started_at
            )

    def _report(self, process: AgentProcess, table: ProcessTable, now: float) -> None:
        """Reports it like a pane: at work while its process runs, and else ready for a message."""
        condition, output = PaneCondition(Activity.AT_PROMPT), {}
        if process.is_alive():
            pid = process.process.pid
            sampler = self._samplers.get(pid) or ToolSampler(process, None)
            self._samplers, tools = {pid: sampler}, sampler.sample(table, now)
            condition = PaneCondition(
                Activity.WORKING, tool_running=tools.running, tool_waiting=tools.waiting
            )
            output = {EventKind.TOOL_BUSY: now} if tools.busy else {}
        last = self._reported
        if last and last.condition == condition and not output and now - last.at < HEARTBEAT_S:
            return
        self._reported = PaneReport(
            instance=self._agent.instance,
            client=process.profile.name,
            folder=Path.cwd().name,
            condition=condition,
            since=last.at if last else now,
            at=now,
            new_output=output,
            sizes=Counter(),
            question=None,
            usage=None,
        )
        self._export([self._reported])
