"""Lists the commands in `--help` by the job that they do."""

from typing import Any

from typer.core import TyperGroup

JOBS = {
    "Start and stop": ("up", "down", "run", "exec", "service", "dashboard", "demo"),
    "See the fleet": ("status", "report", "incidents", "explain", "kpis", "worklog", "events"),
    "Deal with an agent": ("peek", "send", "answer", "attach"),
    "Decide an incident": ("approve", "reject", "ack", "review"),
    "Control what fleetward may do": ("mode", "pause", "resume"),
    "Work with stored and past runs": ("import", "replay", "query", "export"),
    "Fit and test detectors": ("train", "models", "evaluate", "tune", "labels"),
    "Follow tasks and stages": ("tasks", "stages"),
    "Connect agents and hosts": ("hooks", "hook", "mcp", "token", "hosts"),
    "Check the set-up": ("doctor", "config", "screen"),
}
OTHERS = "Other commands"


class GroupedByJob(TyperGroup):
    """Typer groups commands only in its rich help, which is slow to import."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        left = {name: command for name, command in self.commands.items() if not command.hidden}
        width = max(map(len, left))
        limit = formatter.width - 6 - width
        for job, names in {**JOBS, OTHERS: tuple(left)}.items():
            rows = [
                (name.ljust(width), left.pop(name).get_short_help_str(limit))
                for name in names
                if name in left
            ]
            if rows:
                with formatter.section(job):
                    formatter.write_dl(rows)
