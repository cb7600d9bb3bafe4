"""Chooses the transcripts to follow besides the panes', and ends each when its session closes."""

import json
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from fleetward_collector.bounded import BoundedMap
from fleetward_collector.clients import CLIENTS, READERS, profiles
from fleetward_collector.discovery.folders import TranscriptFolder
from fleetward_collector.discovery.writers import Writers
from fleetward_collector.steps import Step, StepKind, project_of
from fleetward_collector.transcripts.feed import FRESH_S, lag_for
from fleetward_collector.transcripts.finder import RECHECK_S, TranscriptPairing
from fleetward_collector.transcripts.locator import CONVERSATION_ID, START_SLACK_S
from fleetward_collector.transcripts.tail import TranscriptTail
from fleetward_collector.transcripts.turn import STILL_S, Turn
from fleetward_core.content.json_values import json_object
from fleetward_core.events import Phase
from fleetward_core.files import replace_text
from fleetward_core.settings import Settings
from fleetward_terminal.processes import AgentProcess, running_agents

_WORK_PER_POLL_S = 0.5  # so that a restored backup does not hold up the agents that are followed
_DECLINED_FOR_S = 20  # judging a session means listing every process


@dataclass
class Session:
    """A transcript that was written lately, and what is known of its conversation."""

    client: str
    tail: TranscriptTail
    conversation: str = ""
    project: str | None = None
    turn: Turn = field(default_factory=Turn)
    stepped_at: float = 0.0  # the time of its latest step
    followed_to: float = 0.0  # the latest step that its feed has read, which may be a sub-agent's
    left_at: float = 0.0  # steps up to this time are from a pane, or from before it closed
    noticed_at: float | None = None  # since when it has waited to be followed
    writers: Writers = field(default_factory=Writers)
    checked_at: float = 0.0  # when its writers were looked for
    was_open: bool = False  # when the last daemon stopped
    declined_at: float = 0.0  # when it was last found to be a pane's or under `exec`
    has_left_pane: bool = False
    lag_s: float = 0

    @property
    def file(self) -> Path:
        return self.tail.file

    def read(self, now: float) -> None:
        steps = self.tail.steps(now)
        self.turn.follow(steps, now)
        for step in steps:
            self.stepped_at = max(self.stepped_at, min(step.at, now))
            if step.subagent is None and CONVERSATION_ID.fullmatch(step.conversation):
                self.conversation, self.project = step.conversation, step.project

    def quiet_s(self, now: float) -> float:
        return now - max(self.stepped_at, self.followed_to)

    def is_silent_in_turn(self, now: float) -> bool:
        return self.turn.opened_at is not None and now - self.stepped_at > STILL_S

    def step(self, kind: StepKind, at: float, phase: Phase | None = None) -> Step:
        return Step(kind, at, self.client, self.conversation, project=self.project, phase=phase)


class Discovery:
    """Follows each conversation that is being written, unless it is supervised or ignored."""

    def __init__(
        self,
        settings: Settings,
        is_in_ignored_pane: Callable[[AgentProcess], bool],
        saved: Path,
        now: float,
    ) -> None:
        """`saved` keeps the open sessions, so that the next daemon can end those that have gone."""
        self.sessions: dict[str, Session] = {}  # those that are followed, by conversation
        self._settings = settings
        self._is_in_ignored_pane = is_in_ignored_pane
        self._saved_to, self._saved = saved, dict[str, str]()
        self._folders = {
            client.name: TranscriptFolder(client.history, now - settings.detect.forget_s)
            for client in CLIENTS
            if client.history
        }
        self._known: BoundedMap[Session] = BoundedMap(500)  # by file
        self._waiting: dict[Path, Session] = {}
        self._in_pane_at: BoundedMap[float] = BoundedMap()  # by conversation
        with suppress(OSError):
            self._saved = json_object(saved.read_text(errors="replace"))
        for file, client in self._saved.items():
            if str(client) in READERS:
                self._notice(Path(file), client).was_open = True

    def close(self) -> None:
        for folder in self._folders.values():
            folder.close()

    def poll(self, pairings: Collection[TranscriptPairing], now: float) -> list[Step]:
        """Updates `sessions`. Returns the starts and ends that no transcript holds."""
        for pairing in pairings:
            if pairing.conversation and pairing.is_current:
                self._in_pane_at.put(pairing.conversation, now)
                self.sessions.pop(pairing.conversation, None)
        taken = {session.file for session in self.sessions.values()}
        taken |= {each.file.resolve() for each in pairings if each.file and each.is_current}
        for client, folder in self._folders.items():
            for file in folder.written(now) - taken:
                self._notice(file, client)
        agents = cache(lambda: running_agents(profiles()))
        steps = list(self._ends(agents, now))
        deadline = time.thread_time() + _WORK_PER_POLL_S
        for session in list(reversed(self._waiting.values())):
            steps += self._consider(session, pairings, agents, now)
            if time.thread_time() > deadline:
                break
        self._save()
        return steps

    def _notice(self, file: Path, client: str) -> Session:
        session = self._waiting.pop(file, None) or self._known.get(str(file))
        session = session or Session(client, TranscriptTail(file, READERS[client]))
        self._known.put(str(file), session)
        self._waiting[file] = session
        return session

    def _consider(
        self,
        session: Session,
        pairings: Collection[TranscriptPairing],
        agents: Callable[[], list[AgentProcess]],
        now: float,
    ) -> Iterator[Step]:
        session.read(now)
        session.noticed_at = session.noticed_at or now
        if session.tail.is_behind:
            return
        is_wanted = self._is_news(session, now)
        if is_wanted:
            if (verdict := self._is_unsupervised(session, pairings, agents(), now)) is None:
                return
            is_wanted, session.declined_at = verdict, 0 if verdict else now
        is_fresh = session.noticed_at - session.stepped_at <= FRESH_S
        del self._waiting[session.file]
        session.noticed_at, was_open, session.was_open = None, session.was_open, False
        if is_wanted and (is_fresh or was_open or session.writers.certain):
            self.sessions[session.conversation] = session
            session.has_left_pane = self._in_pane_at.get(session.conversation) is not None
            session.lag_s = lag_for(session.writers.variables())
            if now - session.stepped_at > FRESH_S and session.writers.certain:
                yield session.step(StepKind.ATTACHED, now, _phase(session.turn))

    def _is_news(self, session: Session, now: float) -> bool:
        name, ignores = session.conversation, self._settings.ignores
        if not name or name in self.sessions:
            return False
        if now - session.declined_at < _DECLINED_FOR_S and not session.writers.have_exited():
            return False
        if ignores(name) or ignores(f"{session.client}:{name}/{session.project}"):
            return False
        # An agent's last words in a pane are written after the last poll that saw it alive.
        in_pane_at = (self._in_pane_at.get(name) or 0) + self._settings.pane_poll_s
        forgotten_at = 0 if session.was_open else now - self._settings.detect.forget_s
        return session.stepped_at > max(session.left_at, in_pane_at, forgotten_at)

    def _is_unsupervised(
        self,
        session: Session,
        pairings: Collection[TranscriptPairing],
        agents: list[AgentProcess],
        now: float,
    ) -> bool | None:
        """None while its pane may not have been seen yet, or not have been matched to it."""
        noticed_at = session.noticed_at or now
        earlier = session.writers if session.checked_at >= noticed_at else Writers()
        _find_writers(session, agents, now)
        if not session.writers.likeliest:
            if session.declined_at:
                return False  # these are the last words of the process that was declined
            session.writers = earlier  # it may have finished while we waited
        writers = session.writers
        candidates = (*writers.likeliest, *writers.possible)
        if writers.are_under_exec() or any(map(self._is_in_ignored_pane, candidates)):
            return False
        rivals = [pairing for pairing in pairings if _may_own(pairing, session)]
        if now - noticed_at < self._settings.pane_poll_s + RECHECK_S * bool(rivals):
            return None
        for pairing in rivals:  # a headless agent's screen may never show whose it is
            is_headless = pairing.tracker.headless_arguments is not None
            if is_headless and writers.likeliest == (pairing.agent,):
                pairing.identify(session.conversation, session.file)
        in_panes = [pairing.agent for pairing in rivals]
        is_in_pane = bool(writers.likeliest) and all(one in in_panes for one in writers.likeliest)
        return not (is_in_pane or any(pairing.ambiguous_since for pairing in rivals))

    def _ends(self, agents: Callable[[], list[AgentProcess]], now: float) -> Iterator[Step]:
        for name, session in list(self.sessions.items()):
            writers = session.writers
            is_due = now - session.checked_at >= RECHECK_S
            if not is_due and all(agent.is_alive() for agent in writers.likeliest):
                continue
            # Asked before the file is read, so that the end comes after its last step.
            has_closed = writers.have_closed(session.file, name, session.quiet_s(now))
            before, session.checked_at = session.stepped_at, now
            session.read(now)
            if session.stepped_at > before and (has_closed or not writers.certain):
                _find_writers(session, agents(), now)
                has_closed &= not session.writers.took_over_from(writers)
            if has_closed:
                session.left_at = session.stepped_at
                yield self.sessions.pop(name).step(StepKind.RUN_ENDED, now)
            elif session.quiet_s(now) > self._settings.detect_for(name).forget_s:
                del self.sessions[name]  # as its instance is; its next step brings it back
            elif session.is_silent_in_turn(now) and writers.is_idle():
                session.turn.opened_at = None  # an interrupt before any answer leaves no record
                yield session.step(StepKind.TURN_ENDED, now)

    def _save(self) -> None:
        kept = [*self.sessions.values(), *(one for one in self._waiting.values() if one.was_open)]
        listed: Mapping[str, str] = {str(session.file): session.client for session in kept}
        if listed != self._saved:
            with suppress(OSError):  # it is tried again at the next poll
                replace_text(self._saved_to, json.dumps(listed))
                self._saved = dict(listed)


def _find_writers(session: Session, agents: list[AgentProcess], now: float) -> None:
    own = (
        agent
        for agent in agents
        if agent.profile.name == session.client
        and agent.process.create_time() - START_SLACK_S <= session.stepped_at
    )
    session.writers = Writers.of(session.file, session.conversation, session.project, own)
    session.checked_at = now


def _may_own(pairing: TranscriptPairing, session: Session) -> bool:
    if pairing.agent.profile.name != session.client or not pairing.agent.is_alive():
        return False
    if pairing.agent == session.writers.certain:
        return True
    is_unsure = not pairing.is_identified or pairing.agent in session.writers.possible
    return is_unsure and session.project in (None, project_of(pairing.locator.folder))


def _phase(turn: Turn) -> Phase:
    """What a session that was silent when we found it waits for. A call may wait for a person."""
    if turn.opened_at is None:
        return Phase.PROMPT
    return Phase.UNKNOWN if turn.open_calls else Phase.MODEL
