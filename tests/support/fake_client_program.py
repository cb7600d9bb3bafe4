"""Draws Claude Code's screen, misbehaves as its arguments ask, and logs every byte that it reads.

usage: claude KEY_LOG [QUIRK...]. It is copied to a file of that name, which is how it is found.
"""

import os
import re
import sys
import textwrap
import time
import tty

CHOICES = ("Yes", "Yes, always", "No")

log, *quirks = sys.argv[1:]
transcript = ["❯ Tidy the orders module"]
busy, draft, dialog = (
    "idle" not in quirks,
    "half a thought" * ("draft" in quirks),
    "dialog" in quirks,
)
inserting = "vim" in quirks
# Each sub-agent's start, or None once it is stopped. Focus 0 is the box, and 1 the row "main".
subagents = [float(quirk.partition("=")[2]) for quirk in quirks if quirk.startswith("subagent=")]
focus = 0
# With "asks", each dialog is about the next of these commands, and Enter answers it.
commands = [quirk.partition("=")[2] for quirk in quirks if quirk.startswith("asks=")]
selected = 0


def subagent_rows():
    ages = [start and divmod(int(time.time() - start), 60) for start in subagents]
    shown = [f"{age[0]}m {age[1]}s" if age else "stopped · 3s" for age in ages]
    rows = ["● main", *(f"◯ general-purpose  Investigate     {age}" for age in shown)]
    return [f"{'❯' if focus == at else ' '} {row}" for at, row in enumerate(rows, 1)]


def draw():
    width = os.get_terminal_size().columns

    def wrap(line):
        return textwrap.wrap(line, width - 2, subsequent_indent="  ")

    rows = [row for line in transcript for row in (*wrap(line), "")]
    cursor = ""
    if commands:
        choices = [f" {' ❯'[at == selected]} {at + 1}. {c}" for at, c in enumerate(CHOICES)]
        rows += ["─" * width, f" {commands[0]}", " Proceed?", *choices, "", " Esc to cancel"]
    elif dialog:
        rows += [" Do you want to proceed?", " ❯ 1. Yes", "   2. No", "", " Esc to cancel"]
    else:
        footer = "  esc to interrupt" if busy else "  ? for shortcuts"
        footer = "  -- INSERT --" if inserting else footer
        box = wrap(f"❯ {draft}")
        if focus:
            footer = "  x to stop" if focus > 1 and subagents[focus - 2] else "  ↑/↓ to select"
        listed = subagent_rows() if subagents else []
        waiting = "✻ Waiting for 1 background agent to finish" * any(subagents)
        rows += ["✻ Pondering…" if busy else waiting, "─" * width, *box, "─" * width, footer]
        rows += listed
        cursor = f"\x1b[{2 + len(listed)}A\x1b[{max(len(box[-1]), 2) + 1}G" * (not focus)
    sys.stdout.write("\x1b[?2004h\x1b[H\x1b[2J" + "\r\n".join(rows) + cursor)
    sys.stdout.flush()


tty.setraw(0)
while True:
    draw()
    typed = os.read(0, 65_536).decode()
    with open(log, "a", newline="") as file:  # noqa: PTH123
        file.write(typed)
    if "drops_first_paste" in quirks:
        quirks.remove("drops_first_paste")
    elif commands and typed in ("\x1b[B", "\x1b[A"):
        selected += ("deaf" not in quirks) * (1 if typed == "\x1b[B" else -1)
        del commands[: "next_on_down" in quirks]
    elif commands and typed == "\r":
        transcript.append(f"● {commands.pop(0)}: {CHOICES[selected]}")
        selected = 0
    elif paste := re.fullmatch(r"\x1b\[200~(.*)\x1b\[201~", typed, re.DOTALL):
        draft += paste[1] + " and a person's words" * ("typed_over" in quirks)
        dialog = "dialog_after_paste" in quirks
        busy |= "turn_after_paste" in quirks
    elif typed in ("\x1b[B", "\x1b[A"):
        focus = min(focus + 1, len(subagents) + 1) if typed == "\x1b[B" else focus - 1
        dialog = "dialog_on_down" in quirks
    elif typed == "x" and focus > 1:
        subagents[focus - 2] = None
        busy |= "turn_after_stop" in quirks
    elif typed == "\x1b" and inserting and "deaf" not in quirks:
        inserting = False
        busy, dialog = "ends_in_normal_mode" not in quirks, "dialog_in_normal_mode" in quirks
    elif typed == "\x1b" and "deaf" not in quirks:
        if "dies_on_escape" in quirks:
            break
        busy = False
        if "restores" in quirks:
            draft = transcript.pop().removeprefix("❯ ")
        elif "person_starts_typing" in quirks:
            draft = "wait, I meant"
    elif typed == "\r" and "loses_an_enter" in quirks:
        quirks.remove("loses_an_enter")
        busy |= "turn_after_enter" in quirks
    elif typed == "\r" and draft == "/compact":
        failed = "cannot_compact" in quirks
        transcript += [f"❯ {draft}", "  ⎿  Error during compaction" if failed else "  ⎿  Compacted"]
        draft = ""
    elif typed == "\r" and "loses_every_enter" not in quirks:
        transcript.append(f"❯ {draft}")
        busy, draft = True, ""
