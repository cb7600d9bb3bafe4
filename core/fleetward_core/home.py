"""The home folder, which holds the store, the settings, the tokens and the daemon's address."""

import json
import os
import re
import secrets
import tempfile
from base64 import b64decode, b64encode
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_data_path

from fleetward_core.compat import Self
from fleetward_core.errors import FleetwardError

if TYPE_CHECKING:
    from filelock import FileLock

HOME_VARIABLE = "FLEETWARD_HOME"
# Sends the hooks of an agent under `exec` to that command's own daemon. It is no setting.
EXEC_HOME_VARIABLE = "_FLEETWARD_EXEC_HOME"


@dataclass(frozen=True)
class DaemonAddress:
    """Where the running daemon can be reached."""

    pid: int
    port: int
    tmux_socket: str | None


@dataclass(frozen=True)
class HomeIdentity:
    """A snapshot of the home folder that changes if a file that the daemon needs is deleted.

    The daemon keeps the lock and the store open, so no new file can take their inodes.
    """

    lock: int | None
    store: int | None
    is_reachable: bool


@dataclass(frozen=True)
class Home:
    """The paths and secrets in the home folder."""

    path: Path

    @classmethod
    def locate(cls) -> Self:
        chosen = os.environ.get(HOME_VARIABLE)
        return cls(Path(chosen).expanduser().absolute() if chosen else user_data_path("fleetward"))

    @property
    def database(self) -> Path:
        return self.path / "fleetward.duckdb"

    @property
    def config(self) -> Path:
        return self.path / "fleetward.toml"

    @property
    def models(self) -> Path:
        return self.path / "models"

    @property
    def prices(self) -> Path:
        return self.path / "prices.toml"

    @property
    def otlp_token_file(self) -> Path:
        return self.path / "otlp-token"

    @property
    def metrics_token_file(self) -> Path:
        return self.path / "metrics-token"

    @property
    def log(self) -> Path:
        """The log of a daemon that has no terminal and no journal."""
        return self.path / "daemon.log"

    @property
    def imported(self) -> Path:
        return self.path / "imported.json"

    @property
    def gaps(self) -> Path:
        return self.path / "gaps.json"

    @property
    def _lock_file(self) -> Path:
        return self.path / "locks" / "daemon.lock"

    @property
    def _address_file(self) -> Path:
        return self.path / "daemon.json"

    def create(self) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.chmod(0o700)
        except OSError as error:
            raise FleetwardError(
                f"cannot use {self.path} as the home folder ({error.strerror}); "
                f"set {HOME_VARIABLE} to another"
            ) from error

    def folder(self, name: str) -> Path:
        self.create()
        (self.path / name).mkdir(exist_ok=True)
        return self.path / name

    def token(self) -> str:
        """The secret that the API and the dashboard ask for, made on first use."""
        return self._secret(self.path / "token")

    def otlp_token(self) -> str:
        """The token with which other machines send telemetry. It grants nothing else."""
        return self._limited_token(self.otlp_token_file, "the API's token", self.token())

    def metrics_token(self) -> str:
        """The token with which other machines read `/metrics`. It grants nothing else."""
        others = self.token(), self.otlp_token()
        return self._limited_token(self.metrics_token_file, "another of the tokens", *others)

    def _limited_token(self, file: Path, others_name: str, *others: str) -> str:
        token = self._secret(file)
        if token in others or not re.fullmatch(r"[!-~]+", token):
            raise FleetwardError(
                f"{file} must hold one word of ASCII that is not {others_name}; "
                "delete it and a new token will be made"
            )
        return token

    def webhook_key(self) -> bytes:
        """The key that signs webhook commands. Its file has the form that receivers expect."""
        file = self.path / "webhook-secret"
        secret = self._secret(file, f"whsec_{b64encode(secrets.token_bytes(32)).decode()}")
        with suppress(ValueError):
            if len(key := b64decode(secret.removeprefix("whsec_"), validate=True)) >= 24:
                return key
        raise FleetwardError(
            f"{file} must hold whsec_ and 24 bytes or more in base64; "
            "delete it and a new secret will be made"
        )

    def daemon_lock(self) -> "FileLock":
        """Held for as long as a daemon runs; the system releases it if the daemon is killed."""
        from filelock import FileLock  # slow to import, and `--help` does not need it

        self.folder(self._lock_file.parent.name)
        return FileLock(self._lock_file)

    def identity(self) -> HomeIdentity:
        reachable = all(map(os.path.exists, (self.path / "token", self._address_file)))
        return HomeIdentity(_inode(self._lock_file), _inode(self.database), reachable)

    def announce(self, address: DaemonAddress) -> None:
        self._private_file(json.dumps(asdict(address))).replace(self._address_file)

    def withdraw(self) -> None:
        self._address_file.unlink(missing_ok=True)

    def announced_at(self) -> float:
        with suppress(OSError):
            return self._address_file.stat().st_mtime
        return 0.0

    def daemon(self) -> DaemonAddress | None:
        try:
            address = DaemonAddress(**json.loads(self._address_file.read_text()))
        except (OSError, ValueError, TypeError):
            return None
        # A killed daemon leaves its address behind, and another program may have the port now.
        try:
            with self.daemon_lock().acquire(blocking=False):
                self.withdraw()
                return None
        except TimeoutError:
            return address

    def _secret(self, file: Path, new: str | None = None) -> str:
        if not file.exists():
            draft = self._private_file(new or secrets.token_urlsafe(32))
            # A link fails if the name is taken, so two first uses agree on one token.
            with suppress(FileExistsError):
                file.hardlink_to(draft)
            draft.unlink()
        if token := file.read_text("utf-8-sig", "replace").strip():
            return token
        raise FleetwardError(f"{file} is empty; delete it and a new token will be made")

    def _private_file(self, text: str) -> Path:
        self.create()
        try:
            with tempfile.NamedTemporaryFile("w", dir=self.path, delete=False) as file:
                file.write(text)
        except OSError as error:
            raise FleetwardError(f"cannot write in {self.path}: {error.strerror}") from error
        return Path(file.name)


def _inode(file: Path) -> int | None:
    with suppress(OSError):
        return file.stat().st_ino
    return None
