"""Exports a policy as files to keep in git, and applies those files to a server.

The files are the policy's settings as JSON, and beside them the model that those settings pin.
"""

import hashlib
import json
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Self, cast

import msgspec

from breakeven._base.files import FilePath, write_atomically
from breakeven._base.python_values import check_known_fields
from breakeven._base.serialisation import unpack
from breakeven.client.client import Client
from breakeven.client.models import RemoteModel
from breakeven.client.policies import Change
from breakeven.errors import (
    BreakevenError,
    Conflict,
    InvalidInput,
    NotFound,
    Notice,
    clip,
    quote,
    read_warnings,
    warnings_as_json,
)
from breakeven.shapes import Json, PolicySettings, Revision, Version

# An imported model comes without its training file, so settings that read that file's columns fail with these codes.
_MISSING_COLUMN_CODES = ("dataset_required", "unknown_field", "invalid_formula")


class _VersionPin(msgspec.Struct, forbid_unknown_fields=True):
    """Identifies a model version on any server, where its number would not. Versions with equal pins decide alike."""

    digest: str
    training_priors: dict[str, float]
    prior: float | dict[str, float] | None

    @classmethod
    def from_version(cls, version: Version) -> Self:
        prior = cast(float | dict[str, float] | None, version["settings"].get("prior"))
        return cls(version["digest"], version["training_priors"], prior)

    def file_name(self) -> str:
        """The name of the exported model's file."""
        digest = hashlib.sha256(msgspec.json.encode(self, order="sorted")).hexdigest()
        return f"{digest[:16]}.breakeven"


class _ExportedPolicy(msgspec.Struct, forbid_unknown_fields=True):
    """The content of `NAME.json`."""

    name: str
    settings: Json
    version: _VersionPin


class _ExportedVersion(msgspec.Struct):
    """The part of a model's file that has the digest of its training table, as `fitted_on`."""

    details: Json


def export_policy(client: Client, name: str, folder: FilePath, *, revision: int | None = None) -> Path:
    """Writes `NAME.json`, and the model under `models/`. The same settings on the same model give the same JSON."""
    policy = client.policy(name).get(revision)
    model = client.model(policy["model"])
    pin = _VersionPin.from_version(model.get(policy["version"]))
    path = Path(folder, f"{name}.json")

    model_path = _locate_model_file(path, pin)
    model_path.parent.mkdir(parents=True, exist_ok=True)
    if not model_path.exists():
        write_atomically(model_path, model.export(policy["version"]))

    document = msgspec.to_builtins(_ExportedPolicy(name, select_stated_settings(policy), pin))
    write_atomically(path, json.dumps(document, indent=2, ensure_ascii=False).encode() + b"\n")
    return path


def apply_policy(
    client: Client,
    path: FilePath,
    *,
    note: str | None = None,
    accept_new_fields: bool = False,
    allow_cold: bool = False,
) -> Revision:
    """Sets the policy to the file's settings, importing the model if the server lacks it. A repeat changes nothing.

    If the settings are refused, a version that was imported for them is deleted again.
    A policy's past does not travel. One with history that would have no past here is refused, unless `allow_cold`.
    """
    exported = _read_exported_policy(Path(path))
    model = client.model(str(exported.settings.get("model", exported.name)))
    version = _find_pinned_version(model, exported.version)
    is_imported = version is None
    if version is None:
        version = model.import_file(_locate_model_file(Path(path), exported.version).read_bytes())
    try:
        if _VersionPin.from_version(version) != exported.version:
            raise InvalidInput(
                "invalid_model",
                f"{quote(str(path))} pins another model than its file has.",
                remedy="Export again.",
                parts={"file": clip(path)},
            )
        past_warnings = _check_past(client, exported.name, version, allow_cold=allow_cold)
        change = exported.settings | {
            "version": version["version"],
            "note": note,
            "accept_new_fields": accept_new_fields,
        }
        revision = client.policy(exported.name).set(**cast(Change, change))
        return cast(Revision, {**revision, **warnings_as_json([*read_warnings(revision), *past_warnings])})
    except BreakevenError as error:
        if is_imported:
            with suppress(BreakevenError):
                model.delete(version["version"])
            if error.code in _MISSING_COLUMN_CODES:
                advice = "If the model's training file has that, upload it first, under any name."
                error.remedy = f"{error.remedy} {advice}".lstrip()
        raise


def select_stated_settings(policy: Revision) -> Json:
    """The settings that somebody chose.

    That leaves out the version's number, defaults, empty values, and a prior that came from the version or tracking.
    """
    from breakeven.policy.spec import PolicySpec  # It imports pydantic, which most uses of the client do without.

    revision = cast(Json, policy)
    settings: Json = {"model": policy["model"]}
    for setting in fields(PolicySpec):
        value = revision.get(setting.name, setting.default)
        is_empty = setting.default is None and value in ("", [], {})
        if value != setting.default and not is_empty:
            settings[setting.name] = value
    if policy["prior_source"] != "stated":
        del settings["prior"]
    return settings


def _check_past(client: Client, name: str, version: Version, *, allow_cold: bool) -> list[Notice]:
    """Refuses a policy with history that would know no entity, or warns of what it does not know."""
    if not version.get("history"):
        return []
    policy = client.policy(name)
    with suppress(NotFound, Conflict):  # there is no such policy yet, or it has no history
        if policy.describe_history()["records"] > 0:
            return []
    parts = {"policy": policy.name}
    if _has_training_file(client, version):
        cause = f"On this server, the past of {quote(policy.name)} ends with its training file."
        remedy = f"Give it the records since, with POST /v1/policies/{policy.name}/history."
        return [Notice("past_not_promoted", cause, remedy=remedy, parts=parts)]
    if allow_cold:
        return []  # the server warns of that itself
    raise Conflict(
        "history_needs_past",
        f"{quote(policy.name)} has history, and this server has neither its past nor its training file. "
        "Without a past, every entity reads as new.",
        remedy="Upload the training file first, under any name. Or pass allow_cold, and then add past records.",
        parts=parts,
    )


def _has_training_file(client: Client, version: Version) -> bool:
    """Whether the server has, under any name, the table that the version was trained on."""
    export = unpack(client.model(version["model"]).export(version["version"]), _ExportedVersion)
    return any(dataset["digest"] == export.details["fitted_on"] for dataset in client.datasets())


def _locate_model_file(policy_path: Path, pin: _VersionPin) -> Path:
    return policy_path.parent / "models" / pin.file_name()


def _find_pinned_version(model: RemoteModel, pin: _VersionPin) -> Version | None:
    """The oldest version with this pin, so that a later twin does not move the policy."""
    with suppress(NotFound):
        for version in model.versions():
            if _VersionPin.from_version(version) == pin:
                return version
    return None


def _read_exported_policy(path: Path) -> _ExportedPolicy:
    try:
        exported = msgspec.json.decode(path.read_bytes(), type=_ExportedPolicy)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InvalidInput(
            "unreadable_file", f"{quote(str(path))} is no exported policy: {error}.", parts={"file": clip(path)}
        ) from None
    check_known_fields(exported.settings, PolicySettings)
    return exported
