"""Stored settings start no program, and take no key elsewhere, unless the user allows it."""

import json
import shlex
import sys

import pytest

from tests.support import hidden_rules
from tests.support.desk_model import commit
from tests.support.server import ModelServer

NO_FLAG = "--skillopt-target="


def configure(desk, **model):
    (desk.folder / "skillopt.yaml").write_text(json.dumps({"model": {"target": "sim:target", **model}}))


def edit_json(path, edit):
    document = json.loads(path.read_text())
    edit(document)
    path.write_text(json.dumps(document))


@pytest.fixture
def program(desk):
    """A target that leaves a mark."""
    mark = desk.project.path / "ran"
    words = [sys.executable, "-S", "-c", f"open({str(mark)!r}, 'w'); print('KB-11')"]
    return f"command:{shlex.join(words)}", mark


@pytest.mark.parametrize("where", ["settings", "models"])
def test_a_baseline_starts_no_program_unasked(desk, program, where):
    target, mark = program
    desk.edit_items(lambda items: items.__delitem__(slice(1, None)))
    configure(desk)
    desk.record(NO_FLAG)
    stored = {"settings": {"model": {"target": target}}, "models": {"target": target}}
    edit_json(desk.folder / "baseline.json", lambda old: old.update({"settings": None, where: stored[where]}))
    edit_json(desk.folder / "baseline.json", lambda old: old["items"]["test-refunds-0"].update(hash="edited"))
    ran = desk.gate(NO_FLAG)
    assert (ran.ret, mark.exists()) == (4, False)
    ran.stderr.fnmatch_lines(["*would start a program*--skillopt-allow-exec*"])
    assert (desk.gate(NO_FLAG, "--skillopt-allow-exec").ret, mark.exists()) == (0, True)


def test_an_address_that_was_dropped_gets_no_key_unasked(desk, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "todays-key-123456")
    desk.edit_items(lambda items: items.__delitem__(slice(1, None)))
    with ModelServer(hidden_rules.HiddenRules()) as old, ModelServer(hidden_rules.HiddenRules()) as new:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{new.url}/v1")
        configure(desk, target="openai:target", base_url=f"{old.url}/v1")
        commit(desk.project.path)
        configure(desk, target="openai:target")
        gate = ("--skillopt-eval=suites", "--skillopt-baseline=git:HEAD")
        ran = desk.project.pytest(*gate)
        assert (ran.ret, old.calls, new.calls) == (4, [], [])
        ran.stderr.fnmatch_lines([f"*would send your openai key to {old.url}/v1*--skillopt-accept={old.url}/v1*"])
        assert (desk.project.pytest(*gate, f"--skillopt-accept={old.url}/v1").ret, len(old.calls)) == (0, 1)


def test_a_run_folder_is_trusted_no_more_than_a_baseline(desk, program):
    target, mark = program
    configure(desk)
    desk.write_skill(hidden_rules.SKILL)
    assert desk.pytest("--skillopt-train", "suites", NO_FLAG).ret == 0
    manifest = desk.project.runs()[-1] / "manifest.json"
    refusals = {
        (f"model.target={target}",): "would start a program",
        (f"evaluation.compare={json.dumps([target])}",): "would start a program",
        ('agent.pytest_args=["-pmine"]',): "would start a program",
        ("agent.sandbox=off",): "sets agent.sandbox",
        ("model.target=openai:m@http://127.0.0.1:1/v1",): "would send your openai key to http://127.0.0.1:1/v1",
        ("model.target=openai:m", "model.target_api_key_env=DEPLOY_TOKEN"): "would send the key in DEPLOY_TOKEN",
    }
    for overrides, refusal in refusals.items():
        edit_json(manifest, lambda old, overrides=overrides: old.update(overrides=overrides))
        ran = desk.pytest("--skillopt-eval=best_skill.md", NO_FLAG)
        assert (ran.ret, refusal in ran.stderr.str(), mark.exists()) == (4, True, False), overrides

    edit_json(manifest, lambda old: old.update(overrides=[f"model.target={target}"]))
    best = manifest.with_name("best_skill.md")
    best.write_text(best.read_text().replace("# Desk", "# A second change"))
    ran = desk.project.cli("promote", "--pick", "--force", stdin=b"y\n" + b"n\n" * 9)
    assert (ran.ret, "would start a program" in ran.stderr.str()) == (4, True)
    edit_json(manifest, lambda old: old.update(overrides=[], suite_path="."))
    (manifest.parent / "conftest.py").write_text(f"open({str(mark)!r}, 'w')")
    assert (desk.pytest("--skillopt-eval=best_skill.md", NO_FLAG).ret, mark.exists()) == (4, False)
