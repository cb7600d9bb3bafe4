"""Draws Claude Code's screen, misbehaves as its arguments ask, and logs every byte that it reads.

usage: claude KEY_LOG [QUIRK...]. It is copied to a file of that name, which is how it is found.
"""

import os
import re
import sys
import textwrap
import tty

log, *quirks = sys.argv[1:]
transcript = ["❯ Tidy the orders module"]
busy, draft, dialog = (
    "idle" not in quirks,
    "half a thought" * ("draft" in quirks),
    "dialog" in quirks,
)
inserting = "vim" in quirks


def draw():
    width = os.get_terminal_size().columns

    def wrap(line):
        return textwrap.wrap(line, width - 2, subsequent_indent="  ")

    rows = [row for line in transcript for row in (*wrap(line), "")]
    cursor = ""
    if dialog:
        rows += [" Do you want to proceed?", " ❯ 1. Yes", "   2. No", "", " Esc to cancel"]
    else:
        footer = "  esc to interrupt" if busy else "  ? for shortcuts"
        footer = "  -- INSERT --" if inserting else footer
        box = wrap(f"❯ {draft}")
        rows += ["✻ Pondering…" * busy, "─" * width, *box, "─" * width, footer]
        cursor = f"\x1b[2A\x1b[{max(len(box[-1]), 2) + 1}G"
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
    elif paste := re.fullmatch(r"\x1b\[200~(.*)\x1b\[201~", typed, re.DOTALL):
        draft += paste[1] + " and a person's words" * ("typed_over" in quirks)
        dialog = "dialog_after_paste" in quirks
        busy |= "turn_after_paste" in quirks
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
    elif typed == "\r" and "loses_every_enter" not in quirks:
        transcript.append(f"❯ {draft}")
        busy, draft = True, ""
