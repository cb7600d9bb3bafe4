"""The start-up banner: the running daemon's mode, addresses and notification channels."""

from dataclasses import dataclass
from pathlib import Path

from fleetward_collector.importing.history import history_on_disk
from fleetward_core.client import LOOPBACK
from fleetward_core.formatting import pauses
from fleetward_core.formatting.costs import history_summary
from fleetward_core.home import Home
from fleetward_core.settings import Settings
from fleetward_core.text import inert
from fleetward_core.vocabulary import SUPERVISOR_AGENT, Mode

IS_UP = "fleetward is up."

_MODE_DESCRIPTIONS = {
    Mode.OBSERVE: "records what it would do, and types nothing",
    Mode.APPROVE: "proposes each action, and types nothing until you approve it",
    Mode.AUTO: "nudges, interrupts and restarts agents by itself, within a budget of {budget}",
}


@dataclass(frozen=True)
class DaemonInfo:
    """The settings and addresses of a daemon that has started."""

    home: Home
    settings: Settings
    port: int
    grpc_port: int
    tmux_socket: Path | None
    dashboard_url: str | None
    channels: list[str]
    paused: list[str]

    def banner(self) -> str:
        mode = self.settings.mode
        description = _MODE_DESCRIPTIONS[mode].format(budget=self.settings.act.budget)
        if self.tmux_socket:
            panes = f"watching the tmux server at {self.tmux_socket}"
            if self.settings.tmux_socket is None and self.settings.sources.discover:
                panes += ", and your further ones"
        else:
            why = "tmux is not installed" if self.settings.tmux else "tmux is switched off"
            panes = f"none, as {why}; OTLP and handlers are still served"
        facts = {
            "Mode": f"{mode}: {description}",
            **(
                {"Acting": inert("; ".join(map(pauses.describe_pause, self.paused)))}
                if self.paused
                else {}
            ),
            "Tells": ", ".join(
                ["this terminal", *["the dashboard"] * bool(self.dashboard_url), *self.channels]
            ),
            "Panes": panes,
            **self._agent(),
            **({"Project": project} if (project := self.settings.board.project) else {}),
            "OTLP": f"http://{LOOPBACK}:{self.port}, and gRPC on port {self.grpc_port}",
            **self._beyond_loopback(),
            "Dashboard": self.dashboard_url or "off",
            **({"Proxied": url} if (url := self.settings.dashboard_url) else {}),
            **_history(),
            "Home": self.home.path,
        }
        lines = [f"  {label:<10} {fact}" for label, fact in facts.items()]
        return "\n".join([f"{IS_UP} Ctrl-C stops it.", *lines])

    def _agent(self) -> dict[str, str]:
        agent, act = self.settings.agent, self.settings.act
        if not agent.command:
            return {}
        fact = f"{SUPERVISOR_AGENT} is handed what the ladders cannot mend"
        if act.budget <= len(act.ladders.loop):
            fact += f"; raise act.budget ({act.budget}), or they may leave it none to act with"
        return {"Agent": fact}

    def _beyond_loopback(self) -> dict[str, str]:
        receive, facts = self.settings.receive, {}
        if receive.is_remote:
            url = f"{'https' if receive.tls_cert else 'http'}://{receive.address(self.port)}"
            facts["Remote"] = f"{url} and gRPC, with the token in {self.home.otlp_token_file}"
            if not receive.tls_cert:
                facts["Remote"] += "; NOT encrypted, as receive.tls_cert is not set"
            facts["Metrics"] = f"{url}/metrics, with the token in {self.home.metrics_token_file}"
        if receive.forward_to:
            how = "redacted" if receive.forward_redacted else "unredacted"
            facts["Forwards"] = f"to {receive.forward_to}, {how}"
        if (hosts := self.settings.hosts).parent:
            facts["Parent"] = f"{hosts.parent}, where this host is {hosts.name}"
        if hosts.redis:
            facts["Redis"] = "holds the budgets and leases, and actions wait for it"
        return facts


def _history() -> dict[str, str]:
    if not (found := history_on_disk()):
        return {}
    return {"History": f"{history_summary(found)} on disk; `fleetward import` shows their waste"}
