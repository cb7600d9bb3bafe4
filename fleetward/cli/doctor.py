"""The command that checks the set-up."""

import shutil
import uuid
from typing import Annotated

import typer

from fleetward.cli.options import Commands, Config
from fleetward_core.client import DaemonClient
from fleetward_core.home import Home
from fleetward_core.text import inert


def doctor(
    notify: Annotated[bool, typer.Option("--notify", help="Send a test to each channel.")] = False,
    config: Config = None,
) -> None:
    """Check the settings, tmux, the daemon and the ways of telling you."""
    from fleetward.config import load_settings
    from fleetward_supervisor.people.channels import channels
    from fleetward_supervisor.people.notices import Notice

    home = Home.locate()
    settings = load_settings(home, config)
    findings = [(True, "the settings are valid"), *_daemon(home)]
    if settings.tmux and not shutil.which("tmux"):
        findings.append((False, "tmux is not installed, so no pane is watched"))
    ways = channels(settings.notify)
    if not ways:
        findings.append((not notify, "nobody is told beyond the terminal; set notify.urls"))
    test = Notice(f"test-{uuid.uuid4()}", "test", None, None, None, 5, "fleetward can reach you.")
    for channel in ways:
        try:
            if notify:
                channel.send([test])
            findings.append((True, f"{channel.name} {'took the test' if notify else 'is set up'}"))
        except OSError as error:
            findings.append((False, f"{channel.name} did not take the test: {error}"))
    for is_well, finding in findings:
        print(f"{'ok' if is_well else 'PROBLEM':<8}{inert(finding)}")
    raise typer.Exit(0 if all(is_well for is_well, _ in findings) else 1)


def _daemon(home: Home) -> list[tuple[bool, str]]:
    client = DaemonClient.find(home)
    if client is None:
        return [(True, "the daemon is not running; `fleetward up` starts it")]
    about = client.about()
    unread = [
        f"the screen of {name} fits no profile, so nothing is typed into it"
        for name in about["unread_screens"]
    ]
    problems = [(False, problem) for problem in (*about["problems"], *about["warnings"], *unread)]
    return [(True, f"the daemon is running, in {about['mode']} mode"), *problems]


COMMANDS: Commands = {"doctor": doctor}
