"""A policy as files to keep in git: its settings as JSON, and beside them the model that they pin."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from breakeven._base.files import FilePath, write_atomically
from breakeven._base.python_values import known_fields
from breakeven.client.client import Client
from breakeven.client.models import RemoteModel
from breakeven.errors import BreakevenError, InvalidInput, NotFound, quote
from breakeven.shapes import Json, PolicySettings, Revision, Version


class _Pin(msgspec.Struct, forbid_unknown_fields=True):
    """Version numbers differ between servers. Two versions with these values decide the same on any."""

    digest: str
    training_priors: dict[str, float]
    prior: float | dict[str, float] | None

    @classmethod
    def of(cls, version: Version) -> "_Pin":
        prior: Any = version["settings"].get("prior")
        return cls(version["digest"], version["training_priors"], prior)

    def file_name(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self, order="sorted")).hexdigest()[:16] + ".breakeven"


class _Document(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    settings: Json
    version: _Pin


def export_policy(client: Client, name: str, folder: FilePath, *, revision: int | None = None) -> Path:
    """Writes `NAME.json`, and the model under `models/`. The same settings on the same model give the same JSON."""
    policy = client.policy(name).get(revision)
    model, number = client.model(policy["model"]), int(policy["version"])
    pin, path = _Pin.of(model.get(number)), Path(folder, f"{name}.json")
    model_path = _model_path(path, pin)
    model_path.parent.mkdir(parents=True, exist_ok=True)
    if not model_path.exists():
        write_atomically(model_path, model.export(number))
    document = msgspec.to_builtins(_Document(name, stated_settings(policy), pin))
    write_atomically(path, json.dumps(document, indent=2, ensure_ascii=False).encode() + b"\n")
    return path


def apply_policy(
    client: Client, path: FilePath, *, note: str | None = None, accept_new_fields: bool = False
) -> Revision:
    """Sets the policy to the file's settings, importing the model if the server lacks it. A repeat changes nothing.

    If the settings are refused, a version that was imported for them is deleted again.
    """
    document = _read(Path(path))
    model = client.model(str(document.settings.get("model", document.name)))
    found = _find(model, document.version)
    version = found or model.import_file(_model_path(Path(path), document.version).read_bytes())
    try:
        if _Pin.of(version) != document.version:
            raise InvalidInput(
                "invalid_model", f"{quote(str(path))} pins another model than its file has. Export again."
            )
        change: Any = document.settings | {"version": version["version"], "note": note}
        return client.policy(document.name).set(**change | {"accept_new_fields": accept_new_fields})
    except BreakevenError as error:
        if found is None:
            with suppress(BreakevenError):
                model.delete(version["version"])
            if error.code in ("dataset_required", "unknown_field", "invalid_formula"):
                error.cause = error.detail
                error.remedy = "If the model's training file has that, upload it first, under any name."
        raise


def stated_settings(policy: Revision) -> Json:
    """Without the version's number, the defaults, and a prior that came from the version or from tracking."""
    derived = {"version"} | (set() if policy["prior_source"] == "stated" else {"prior"})
    settings = {name: value for name in PolicySettings.__annotations__ if (value := policy.get(name))}
    derived |= {"on_store_failure"} if settings.get("on_store_failure") == "fail" else set()
    return {name: value for name, value in settings.items() if name not in derived}


def _model_path(document: Path, pin: _Pin) -> Path:
    return document.parent / "models" / pin.file_name()


def _find(model: RemoteModel, pin: _Pin) -> Version | None:
    """The oldest, so that a later twin does not move the policy."""
    with suppress(NotFound):
        return next((version for version in model.versions() if _Pin.of(version) == pin), None)
    return None


def _read(path: Path) -> _Document:
    try:
        document = msgspec.json.decode(path.read_bytes(), type=_Document)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InvalidInput("unreadable_file", f"{quote(str(path))} is no exported policy: {error}.") from None
    known_fields(document.settings, PolicySettings)
    return document
