"""Starts an agent in a tmux session of its own, with its telemetry pointed at us."""

import json
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from fleetward_core.binding import Binder
from fleetward_core.client import LOOPBACK
from fleetward_core.errors import FleetwardError
from fleetward_core.home import EXEC_HOME_VARIABLE, HOME_VARIABLE, Home
from fleetward_core.vocabulary import BINDING_ATTRIBUTE, CLIENT_ATTRIBUTE, INSTANCE_ATTRIBUTE, Mode
from fleetward_terminal import pane_entry
from fleetward_terminal.profile import Profile, profile_of_program
from fleetward_terminal.tmux import HELPER_OPTION, INSTANCE_OPTION, MODE_OPTION, Tmux, literal

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_WRAPPERS = re.compile(r"env|nice|npx|bunx|node|bun|[Pp]ython[\d.]*")
# What a program that we have no profile for is given.
_GENERIC_ENVIRONMENT = {
    "OTEL_EXPORTER_OTLP_ENDPOINT": "{endpoint}",
    "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
}


def launch(
    tmux: Tmux,
    home: Home,
    port: int,
    command: Sequence[str],
    name: str | None = None,
    mode: Mode | None = None,
    folder: Path | None = None,
    *,
    profiles: Sequence[Profile],
) -> str:
    """Returns the instance's name, which is also the name of its tmux session."""
    folder = folder or Path.cwd()
    check_program(command[0], folder)
    _, profile = find_client(command, profiles)
    name = _claim_name(tmux, name, profile.name if profile else "agent")
    command, environment = instrumented(home, port, command, name, profiles, os.environ)
    with entry_command(home, command, str(folder), environment) as entry:
        open_session(tmux, name, mode, entry)
    return name


def check_program(program: str, folder: Path) -> None:
    if shutil.which(folder / program if "/" in program else program) is None:
        raise FleetwardError(f"cannot start {program!r}: no such program on PATH")


def check_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise FleetwardError(f"{name!r} cannot be a name: use up to 64 letters, digits, - and _")
    return name


def instrumented(
    home: Home,
    port: int,
    command: Sequence[str],
    name: str,
    profiles: Sequence[Profile],
    inherited: Mapping[str, str],
) -> tuple[list[str], dict[str, str]]:
    """The command and the environment that switch an agent's telemetry and our hooks on."""
    position, profile = find_client(command, profiles)
    endpoint = f"http://{LOOPBACK}:{port}"
    files = _write_files(home, profile) if profile and profile.launch.files else ""
    added = [
        word.replace("{endpoint}", endpoint).replace("{files}", str(files))
        for group in (profile.launch.arguments if profile else ())
        if group[-1] not in command
        for word in group
    ]
    environment = _environment(inherited, profile, endpoint)
    return (
        [*command[: position + 1], *added, *command[position + 1 :]],
        with_identity(environment, name, Binder(home.token())),
    )


def own_command(home: Home, *arguments: str) -> list[str]:
    """The arguments of `env` that run a command of ours, whatever a client's environment is."""
    path = [f"PYTHONPATH={value}"] if (value := os.environ.get("PYTHONPATH")) else []
    variables = [*path, f"{HOME_VARIABLE}={home.path}"]
    return [*variables, sys.executable, "-P", "-m", "fleetward", *arguments]


def lasting_hook_command(home: Home) -> str:
    """The shell command of an installed hook. It does nothing once our environment is deleted."""
    return f"test ! -x {shlex.quote(sys.executable)} || {_hook_command(home)}"


def _hook_command(home: Home, *options: str) -> str:
    """With `exec`, the hook's parent is the agent itself."""
    return shlex.join(["exec", "env", *own_command(home, "hook", *options)])


@contextmanager
def entry_command(
    home: Home, command: Sequence[str], folder: str, environment: dict[str, str]
) -> Iterator[list[str]]:
    """Yields the command for a new pane. A file keeps keys out of `ps`, and avoids quoting."""
    environment = with_loopback_unproxied(environment)
    with tempfile.NamedTemporaryFile("w", dir=home.folder("launch"), delete=False) as file:
        json.dump({"command": command, "folder": folder, "environment": environment}, file)
    try:
        yield [
            literal(word) for word in (sys.executable, "-I", "-S", pane_entry.__file__, file.name)
        ]
    except BaseException:
        Path(file.name).unlink(missing_ok=True)
        raise


def with_identity(environment: dict[str, str], name: str, binder: Binder) -> dict[str, str]:
    """Sets the instance's name and binding in an environment, replacing inherited ones."""
    ours = {INSTANCE_ATTRIBUTE: name, BINDING_ATTRIBUTE: binder.value_for(name)}
    return _with_attributes(environment, ours)


def pane_options(target: str, name: str, mode: Mode | None, is_helper: bool) -> list[list[str]]:
    options = {
        "remain-on-exit": "on",  # keeps the exit status and the last screen
        INSTANCE_OPTION: literal(name),
        MODE_OPTION: mode or "",
        HELPER_OPTION: "1" * is_helper,
    }
    return [["set-option", "-p", "-t", target, "--", *option] for option in options.items()]


def open_session(
    tmux: Tmux, name: str, mode: Mode | None, entry: list[str], is_helper: bool = False
) -> str:
    """Creates a detached session, and returns its pane's id."""
    tmux.socket.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    session = ["new-session", "-d", "-P", "-F", "#{pane_id}", "-s", name, "-n", name]
    return tmux.run(
        [*session, "-x", "120", "-y", "40", "--", *entry],
        *pane_options(f"={name}:", name, mode, is_helper),
    ).strip()


def find_client(command: Sequence[str], profiles: Sequence[Profile]) -> tuple[int, Profile | None]:
    """The client's position in a command, and its profile. Skips wrappers such as `npx`."""
    for position, word in enumerate(command):
        if profile := profile_of_program(word, profiles):
            return position, profile
        if not (_WRAPPERS.fullmatch(Path(word).name) or word.startswith("-") or "=" in word):
            break
    return 0, None


def _write_files(home: Home, profile: Profile) -> Path:
    """Returns their folder. It is kept, since a restart uses the same arguments."""
    folder = home.folder("clients") / f"{profile.name}-files"
    # Until its pane is found, a hook would pass for another agent's.
    hook = json.dumps(_hook_command(home, "--pane-only"))
    for name, content in profile.launch.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=folder, delete=False) as file:
            file.write(content.replace("{hook}", hook))
        Path(file.name).replace(folder / name)  # another agent may be reading it
    return folder


def _claim_name(tmux: Tmux, name: str | None, stem: str) -> str:
    panes = tmux.panes()
    if name is None:
        taken = {pane.instance for pane in panes} | {pane.session for pane in panes}
        return next(free for number in count(1) if (free := f"{stem}-{number}") not in taken)
    check_name(name)
    for foreign in tmux.foreign_sessions:
        if name.startswith(foreign.prefix):
            raise FleetwardError(f"{name!r} cannot be a name: {foreign.why_reserved}")
    holders = [pane for pane in panes if name in (pane.instance, pane.session)]
    if any(not pane.dead or pane.instance != name for pane in holders):
        raise FleetwardError(f"the name {name!r} is in use in tmux; choose another with --name")
    for pane in holders:  # the dead pane of the last agent of this name
        tmux.run(["kill-pane", "-t", pane.id])
    return name


def _environment(
    inherited: Mapping[str, str], profile: Profile | None, endpoint: str
) -> dict[str, str]:
    # Settings meant for another collector would override ours, or hand us its credentials.
    environment = {k: v for k, v in inherited.items() if not k.startswith("OTEL_EXPORTER_OTLP_")}
    environment.pop(EXEC_HOME_VARIABLE, None)
    for key, value in (profile.launch.environment if profile else _GENERIC_ENVIRONMENT).items():
        environment[key] = value.replace("{endpoint}", endpoint)
    return _with_attributes(environment, {CLIENT_ATTRIBUTE: profile.name if profile else None})


def with_loopback_unproxied(environment: dict[str, str]) -> dict[str, str]:
    """Exempts loopback from proxies, which would otherwise get telemetry and its binding token."""
    names_a_proxy = any(name.lower().endswith("_proxy") for name in environment)
    if sys.platform == "darwin" and not names_a_proxy:
        return environment  # there, any such variable makes Python ignore the system's proxy
    # Programs differ in which spelling they read first, so one that is missing copies the other.
    either = environment.get("no_proxy") or environment.get("NO_PROXY", "")
    changed = {}
    for name in ("no_proxy", "NO_PROXY", *(environment.keys() & {"no_grpc_proxy"})):
        given = environment.get(name) or either
        hosts = [host.strip() for host in given.split(",") if host.strip()]
        if hosts != ["*"]:  # which means every host only while it stands alone
            hosts += [host for host in (LOOPBACK, "localhost") if host not in hosts]
        changed[name] = ",".join(hosts)
    return environment | changed


def _with_attributes(
    environment: dict[str, str], changes: Mapping[str, str | None]
) -> dict[str, str]:
    inherited = environment.get("OTEL_RESOURCE_ATTRIBUTES", "").split(",")
    kept = [pair for pair in inherited if pair and pair.partition("=")[0].strip() not in changes]
    added = [f"{key}={value}" for key, value in changes.items() if value]
    return environment | {"OTEL_RESOURCE_ATTRIBUTES": ",".join([*kept, *added])}
