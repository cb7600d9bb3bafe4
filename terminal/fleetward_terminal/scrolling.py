"""Finds the last prompt of a client that scrolls like a shell, and so has no input box."""

from dataclasses import dataclass

from fleetward_terminal.capture import Capture
from fleetward_terminal.profile import BoxPatterns

_HEADING_LINES = 12  # between the top border and the prompt, such as a list of files


@dataclass(frozen=True)
class LastPrompt:
    top: int
    rows: range  # each row of a wrapped line starts with the prompt again
    is_open: bool  # it is reading keys; if not, its line was sent
    draft: str | None


def last_prompt(capture: Capture, shape: BoxPatterns) -> LastPrompt | None:
    lines = capture.lines
    top = max((at for at, line in enumerate(lines) if shape.top.match(line)), default=len(lines))
    below = range(top + 1, min(top + 2 + _HEADING_LINES, len(lines)))
    start = end = next((at for at in below if shape.prompt.match(lines[at])), None)
    if start is None or end is None:
        return None
    texts, indent = [], 0
    while end < len(lines) and (prompt := shape.prompt.match(lines[end])):
        texts.append(lines[end][prompt.end() :])
        indent, end = len(prompt[0].rstrip()) + 1, end + 1
    rows, typed, cursor = range(start, end), "".join(texts).strip(), capture.cursor
    # A list of completions may follow an open prompt, so the cursor tells more than the text.
    is_open = cursor[1] in rows if cursor else not any(lines[end:])
    is_empty = not typed and len(rows) == 1 and cursor in (None, (indent, start))
    return LastPrompt(top, rows, is_open, None if is_empty else typed)


def conversation_lines(lines: list[str], shape: BoxPatterns) -> tuple[str, ...]:
    """Indents the further rows of each typed line, as other clients do."""
    prompts = [shape.prompt.match(line) for line in lines]
    return tuple(
        f"  {line[prompt.end() :]}" if prompt and at and prompts[at - 1] else line
        for at, (line, prompt) in enumerate(zip(lines, prompts, strict=True))
    )
