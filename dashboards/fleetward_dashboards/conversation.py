"""Draws a page of an instance's conversation. Agents' text goes into the HTML only escaped."""

import re
from html import escape
from itertools import groupby

import streamlit as st

from fleetward_core.events import EventKind
from fleetward_core.text import counted, duration, inert, iso_time, local_time
from fleetward_core.views.conversation import (
    OPEN_CALL,
    RUN,
    SKIPPED_CALL,
    UNFINISHED_CALL,
    ConversationView,
    Entry,
    Step,
)
from fleetward_dashboards import panels
from fleetward_dashboards.session import Session

_HEIGHT_PX, _FITTING_ENTRIES = 720, 6
_DEEPEST = 4
_PREVIEW_LINES, _PREVIEW_CHARACTERS = 4, 360
_COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
_WITH_NO_RESULT = {
    OPEN_CALL: "… has not returned yet",
    UNFINISHED_CALL: "no result was recorded",
    SKIPPED_CALL: "declined or cancelled",
}
_CALLS = (EventKind.TOOL_CALL, *_WITH_NO_RESULT)
# For each kind of step that is no call: its title, and its style.
_KINDS: dict[str, tuple[str, str]] = {
    EventKind.PROMPT: ("Prompt", "said"),
    EventKind.RUN_STARTED: ("Job", "said"),
    EventKind.NUDGE: ("Message from fleetward", "said"),
    EventKind.CONTINUED: ("Automatic message", "note"),
    EventKind.TURN_ENDED: ("Answer", "answer"),
    EventKind.MODEL_CALL: ("Model", "answer"),
    EventKind.QUESTION: ("It asks", "answer"),
    EventKind.COMPACTION: ("Context compacted", "note"),
    EventKind.LOOP_REPORTED: ("Its client reports a loop", "note"),
    EventKind.DELIVERY: ("fleetward", "note"),
    EventKind.MESSAGE: ("Message to", "note"),
}


def draw(session: Session, instance: str, incident: int | None = None) -> None:
    key = f"conversation {instance} {incident}"
    view = session.view(
        ConversationView, instance, incident=incident, **st.session_state.get(key, {})
    )
    note = "Content is not stored, as `store.content` is `hashes`. Equal calls have equal codes."
    panels.heading("Conversation", None if view.stores_content else note)
    if not view.total:
        st.caption(
            "No prompt or call is on record. A pane alone does not tell of them; "
            "`fleetward doctor` says what else this agent could report."
        )
        return
    _pager(view, key, is_of_incident=incident is not None)
    is_latest = (
        view.end == view.total and incident is None and "start" not in st.session_state.get(key, {})
    )
    with st.container(
        height=_HEIGHT_PX if len(view.entries) > _FITTING_ENTRIES else "content",
        border=True,
        autoscroll=is_latest,
        key=f"conversation-{'latest' if is_latest else view.start}",
        gap=None,
    ):
        for incidents, entries in groupby(view.entries, lambda entry: entry.incidents):
            if incidents:
                numbers = ", ".join(f"#{number:d}" for number in incidents)
                st.html(f'<div class="entry marked stretch">▲ During incident {numbers}</div>')
            for entry in entries:
                st.html(as_html(entry))


def _pager(view: ConversationView, key: str, is_of_incident: bool) -> None:
    is_first, is_last = view.start == 0, view.end == view.total
    is_paged = bool(st.session_state.get(key))
    buttons = [
        ("« Start", {"start": 0}, is_first),
        ("‹ Earlier", {"end": view.start}, is_first),
        ("Later ›", {"start": view.end}, is_last),
        (
            "Latest »",
            {"end": view.total} if is_of_incident else {},
            is_last and (is_of_incident or not is_paged),
        ),
        *[("Onset", {}, not is_paged)] * is_of_incident,
    ]
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        for label, page, disabled in buttons:
            st.button(
                label,
                key=f"page {label}",
                disabled=disabled,
                on_click=st.session_state.update,
                args=({key: page},),
            )
        st.caption(f"Steps {view.start + 1:,} to {view.end:,} of {view.total:,}", width="content")


def as_html(entry: Entry) -> str:
    classes = f"entry depth-{min(entry.depth, _DEEPEST):d}{' marked' * bool(entry.incidents)}"
    when, steps = local_time(iso_time(entry.at) or ""), entry.steps
    if steps[0].kind == RUN:
        title = f"{'Sub-agent' if entry.depth else 'Run'} {_text(steps[0].name or '')}"
        return f'<div class="{classes}"><div class="step run"><b>{title}</b></div></div>'
    if entry.rounds == 1:
        return f'<div class="{classes}">{_step(steps[0], when)}</div>'
    what = "this step" if len(steps) == 1 else f"these {counted(len(steps), 'step')}"
    count = f"<b>↻ {entry.rounds:,} times</b> {what}, over {duration(entry.until - entry.at)}"
    count += "; numbers in it differ, and the last is shown" * entry.is_varied
    rounds = "".join(_step(step, "") for step in steps)
    header = f"<header><span>{count}</span><time>{when}</time></header>"
    return f'<div class="{classes}"><div class="repeats">{header}{rounds}</div></div>'


def _step(step: Step, when: str) -> str:
    title, style = _KINDS.get(step.kind, (step.kind.replace("_", " ").capitalize(), "note"))
    facts = [step.name] if step.name else []
    if step.kind in _CALLS:
        title, style = step.name or "A tool", "call"
        facts = [duration(step.took_s)] if step.took_s and step.took_s >= 1 else []
        if step.fingerprint and not (step.input or step.output):
            facts.append(f"code {step.fingerprint}")
    elif step.kind == EventKind.TURN_ENDED and not step.output:
        title, style = "Turn ended", "note"
    elif step.kind == EventKind.QUESTION:
        facts = []
    elif step.kind == EventKind.DELIVERY:
        facts = [(step.name or "").partition(" ")[0].replace("_", " ")]
    outcome = _WITH_NO_RESULT.get(step.kind, "✖ failed" * step.has_failed)
    header = (
        f"<span><b>{_text(title)}</b> {_text(' · '.join(facts))} "
        f'<span class="{"failed" if step.has_failed else "waiting"}">{outcome}</span></span>'
        f"<time>{when}</time>"
    )
    texts = [_block(step.input, "input"), _block(step.output, "output")]
    if step.error_line and step.error_line not in _preview(step.output or ""):
        texts.append(_block(step.error_line, "failed"))
    return f'<div class="step {style}"><header>{header}</header>{"".join(texts)}</div>'


def _block(text: str | None, style: str) -> str:
    if not text:
        return ""
    preview = _preview(text)
    if preview == text:
        return f'<div class="text {style}">{_text(text)}</div>'
    summary = f'<summary><span class="preview">{_text(preview)} … </span></summary>'
    return f'<details class="text {style}">{summary}{_text(text)}</details>'


def _preview(text: str) -> str:
    return "\n".join(text[:_PREVIEW_CHARACTERS].split("\n")[:_PREVIEW_LINES])


def _text(text: str) -> str:
    """Line breaks become entities, since `st.html` would strip the indentation after them."""
    lines = _COLOUR.sub("", text).expandtabs(4).split("\n")
    return "&#10;".join(escape(inert(line)) for line in lines)
