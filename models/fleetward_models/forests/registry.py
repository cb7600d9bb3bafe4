"""Saves and loads trained models, and records which one is in use. Files are never pickles."""

import logging
import re
import threading
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

import polars as pl

from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_models.forests.inputs import INPUTS
from fleetward_models.forests.model import Model, Scorer
from fleetward_models.forests.shipped import SHIPPED, shipped_model

# Raise this whenever an input changes its meaning, and go on reading the versions before.
FORMAT_VERSION = 1

_NUMBERED = re.compile(r"model-(\d+)")
_TRUSTED = ["sklearn.tree._tree.Tree"]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelRegistry:
    """The folder of trained models, which are skops files, plus the shipped model."""

    folder: Path

    @classmethod
    def of(cls, home: Home) -> Self:
        return cls(home.models)

    def names(self) -> list[str]:
        found = filter(None, (_NUMBERED.fullmatch(f.stem) for f in self.folder.glob("*.skops")))
        return [SHIPPED, *(match[0] for match in sorted(found, key=lambda match: int(match[1])))]

    def in_use(self) -> str:
        try:
            return (self.folder / "in-use").read_text(errors="replace").strip() or SHIPPED
        except FileNotFoundError:
            return SHIPPED

    def changed_at(self) -> float | None:
        """When a model was last added or chosen."""
        try:
            return self.folder.stat().st_mtime
        except OSError:
            return None

    def use(self, name: str) -> None:
        if name not in self.names():
            raise FleetwardError(f"there is no model {name!r}; see `fleetward models list`")
        self.load(name)
        self._write("in-use", name.encode())

    def add(self, model: Model) -> Model:
        from skops import io

        last = _NUMBERED.fullmatch(self.names()[-1])
        model = replace(model, name=f"model-{int(last[1]) + 1 if last else 1}")
        content = {
            "format_version": FORMAT_VERSION,
            "scorers": [{f.name: getattr(s, f.name) for f in fields(s)} for s in model.scorers],
            "seen": sorted(model.seen),
            "summary": model.summary,
        }
        self._write(f"{model.name}.skops", io.dumps(content, compression=8))
        return model

    def load(self, name_or_file: str) -> Model:
        if name_or_file == SHIPPED:
            return shipped_model()
        is_ours = name_or_file in self.names()
        file = self.folder / f"{name_or_file}.skops" if is_ours else Path(name_or_file)
        if not file.is_file():
            raise FleetwardError(f"there is no model {name_or_file!r}; see `fleetward models list`")
        try:
            return _read(file)
        except Exception as error:  # a damaged archive can fail in any way
            reason = str(error).splitlines()[0] if str(error) else type(error).__name__
            raise FleetwardError(f"cannot use the model {file}: {reason}") from error

    def _write(self, name: str, content: bytes) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = self.folder / f".{name}.new"
        draft.write_bytes(content)
        draft.replace(self.folder / name)


def _read(file: Path) -> Model:
    from skops import io

    content = io.load(file, trusted=_TRUSTED)
    if content["format_version"] > FORMAT_VERSION:
        raise ValueError("it was made by a newer fleetward")
    scorers = tuple(Scorer(**scorer) for scorer in content["scorers"])
    probe = pl.DataFrame({f"input_{name}": [0.0] for name in INPUTS})
    for scorer in scorers:
        if unknown := set(scorer.inputs) - set(INPUTS):
            raise ValueError(f"it needs features that this fleetward lacks: {sorted(unknown)}")
        scorer.rarity(scorer.scores(probe))  # fails here, and not in a tick
    return Model(file.stem, scorers, frozenset(content["seen"]), content["summary"])


class ActiveModel:
    """Returns the registry's model in use, or the shipped model if that cannot be loaded."""

    def __init__(self, registry: ModelRegistry) -> None:
        self._registry = registry
        self._chosen = SHIPPED
        self._model = shipped_model()
        self._loading = threading.Lock()  # else a second caller would get the model before

    def __call__(self) -> Model:
        with self._loading:
            return self._current()

    def _current(self) -> Model:
        if (chosen := self._registry.in_use()) != self._chosen:
            self._chosen = chosen
            try:
                self._model = self._registry.load(chosen)
                log.info("scoring with the model %s", chosen)
            except FleetwardError as error:
                self._model = shipped_model()
                log.warning("%s; using the rules and the shipped model instead", error)
        return self._model
