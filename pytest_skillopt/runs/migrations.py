"""Bringing the files of an older run folder up to date as they are read. No other code knows of older formats.

Format 1 had two shapes: release 051f912 added keys to those of 0c5ec98. The files on disk are never rewritten.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

import yaml

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.runs.folder import HISTORY, INITIAL_SKILL, MANIFEST, RESULT, RunFolder, file_hashes
from pytest_skillopt.runs.manifest import UNKNOWN, settings_hash
from pytest_skillopt.skills.document import read_document
from pytest_skillopt.skills.folder import with_files
from pytest_skillopt.skills.references import named_files

Document = dict[str, Any]
_FINDINGS = {"improved": "gain", "worse": "loss", "unchanged": "unchanged"}
#: A run is scored again with its own flags, and these keys would now be refused.
_GONE_KEYS = ("evaluation.quick_gate", "gradient.end_batch_early")


def migrated(folder: RunFolder, name: str) -> Document:
    """manifest.json, result.json or history.json in today's format. Empty if the run has no such file."""
    document = folder.json(name)
    if document.get("format") == 1:
        {MANIFEST: _manifest, RESULT: _result, HISTORY: _history}[name](folder, document)
    return document


def _manifest(folder: RunFolder, manifest: Document) -> None:
    manifest.setdefault("working_folder", "../../..")
    manifest["overrides"] = [text for text in manifest["overrides"] if not text.strip().startswith(_GONE_KEYS)]
    models = manifest["models"]
    if "grader" in models and not manifest.get("grader"):
        manifest["grader"] = {"also": [role for role in models if models[role] == models["grader"]]}
    settings, use_cache = _settings(folder), "--skillopt-no-cache" not in manifest["command"]
    manifest["hashes"].update(config=settings_hash(settings, use_cache) if settings else "damaged", models=UNKNOWN)
    if manifest["mode"] != "train" or "trained_on" in manifest:
        return
    # 0c5ec98 split every file of items by the ratio, and only that test split is new to its skill.
    if not (settings and settings.env.split_ratio):
        manifest["overrides"].append("env.split_ratio=2:1:2")
    # It kept one hash of the text and the files, so theirs can be known only while they are as they were.
    manifest["skill_files"] = {"a file of the skill": "unknown"}
    with suppress(InputError, OSError):
        first = read_document(folder.path / INITIAL_SKILL)
        files = named_files(with_files(first, folder.at(manifest["skill_path"])))
        if manifest["hashes"]["skill"] in (replace(first, files=those).fingerprint for those in (files, {})):
            manifest["skill_files"] = file_hashes(files)


def _settings(folder: RunFolder) -> Settings | None:
    """Less the keys that are gone."""
    try:
        stored = yaml.safe_load(folder.text("config.yaml"))
        known = {name: type(section).model_fields.keys() & stored[name] for name, section in Settings()}
        return Settings.model_validate({name: {key: stored[name][key] for key in known[name]} for name in known})
    except (yaml.YAMLError, KeyError, TypeError, ValueError):
        return None


def _result(folder: RunFolder, result: Document) -> None:
    result.setdefault("verdict", "no_held_out")
    if result.get("stop_reason") == "only_slips_left":
        result["stop_reason"] = "nothing_to_learn"
    if held_out := result.setdefault("held_out", None):
        held_out.update(finding=_FINDINGS.get(result["verdict"], "unclear"), families=held_out["items"])
    if on_suite := result.get("on_suite"):
        on_suite["families"] = on_suite["items"]
    # 0c5ec98 credited an edit that was not measured alone with all that its step did, which the step still lists.
    credited = [edit for edit in result.get("edits", ()) if edit["fixed"]]
    failing = {row["id"] for row in folder.predictions("val_best") if not row["hard"]} if credited else set()
    for edit in credited:
        edit["fixed"] = [key for key in edit["fixed"] if edit["proven"] and key not in failing]
        edit.update(broke=edit["broke"] if edit["proven"] else [], proven=bool(edit["fixed"]))


def _history(folder: RunFolder, history: Document) -> None:
    for step in history["steps"]:
        names = {"slow_update": "slow update", "regate": f"step {step.get('of_step')} gated again"}
        step["name"] = step.get("name") or names.get(step["kind"], "")
        # 0c5ec98 counted some items as passed without running them.
        for score in (step["validation"], step["best"]):
            if score and (trusted := score.pop("trusted", 0)):
                score.update(passed=max(score["passed"] - trusted, 0), items=score["items"] - trusted)
                score["hard"] = score["passed"] / max(score["items"], 1)
