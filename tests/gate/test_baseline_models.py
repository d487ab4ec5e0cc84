"""A change of model or setting meets the gate as a change of skill does."""

import json

import pytest

from tests.support import hidden_rules
from tests.support.desk_model import commit, skill

#: Takes back the flag that names the usual model, so that skillopt.yaml decides.
NO_FLAG = "--skillopt-target="


def configure(desk, **model):
    (desk.folder / "skillopt.yaml").write_text(json.dumps({"model": {"target": "sim:target", **model}}))


@pytest.fixture(params=["commit", "file"])
def gate(request, desk):
    """Takes today's suite as the baseline when called first, and gates against it from then on."""
    desk.edit_items(lambda items: items.__delitem__(slice(4, None)))
    flags = ["--skillopt-baseline=git:HEAD"] if request.param == "commit" else []

    def run(*arguments):
        return desk.gate(NO_FLAG, *flags, *arguments)

    run.keep = lambda: commit(desk.project.path) if flags else desk.record(NO_FLAG)
    return run


@pytest.mark.parametrize(("key", "value"), [("target", "sim:weak"), ("reasoning_effort", "none")])
def test_a_setting_that_breaks_every_item_is_red_unless_both_sides_are_to_use_it(desk, gate, key, value):
    configure(desk)
    gate.keep()
    configure(desk, **{key: value})
    ran = gate()
    assert (ran.ret, len(desk.result["gate"]["regressions"])) == (1, 4)
    ran.stdout.fnmatch_lines([f"  model.{key} was * and is now {value};*"])
    assert "Suspect the test" not in ran.stdout.str()

    ran = gate("--skillopt-baseline-settings=today")
    assert ran.ret == 0
    ran.stdout.fnmatch_lines(["desk: nothing passes: 0 of 4 *"])


def test_a_flag_holds_for_both_sides_and_a_harmless_change_is_green(desk, gate):
    configure(desk)
    gate.keep()
    configure(desk, target_requests_per_minute=60_000, target_price=[1, 2], optimizer_temperature=1)
    assert (gate().ret, desk.result["verdict"]) == (0, "unchanged")
    configure(desk, target="sim:newer")
    assert (gate().ret, desk.result["verdict"]) == (0, "inconclusive")
    assert gate("--skillopt-target=sim:other").ret == 0
    assert {model for model, _, _ in desk.calls} == {"other"}


@pytest.mark.parametrize(("target", "code"), [("sim:retired", 2), ("openai:gpt-4o", 4)])
def test_an_old_model_that_cannot_be_had_decides_nothing_and_names_the_way_out(desk, target, code):
    configure(desk, target=target)
    commit(desk.project.path)
    configure(desk)
    ran = desk.gate(NO_FLAG, "--skillopt-baseline=git:HEAD")
    assert (ran.ret, "--skillopt-baseline-settings=today" in ran.stdout.str() + ran.stderr.str()) == (code, True)
    assert desk.gate(NO_FLAG, "--skillopt-baseline=git:HEAD", "--skillopt-baseline-settings=today").ret == 0


def test_a_baseline_that_names_only_its_model_is_run_on_that(desk):
    desk.record()
    path = desk.folder / "baseline.json"
    path.write_text(json.dumps({k: v for k, v in json.loads(path.read_text()).items() if k != "settings"}))
    configure(desk, target="sim:weak")
    assert desk.gate(NO_FLAG).ret == 1


def test_a_secret_in_the_settings_is_not_recorded_and_is_no_change(desk):
    configure(desk, base_url="http://me:hunter2hunter2@127.0.0.1:1")
    desk.record(NO_FLAG)
    assert "hunter2" not in (desk.folder / "baseline.json").read_text()
    assert (desk.gate(NO_FLAG).ret, desk.result["verdict"]) == (0, "unchanged")


def test_a_trained_skill_is_compared_with_its_run_on_that_runs_settings(desk):
    configure(desk)
    desk.write_skill(hidden_rules.SKILL)
    assert desk.pytest("--skillopt-train", "suites", NO_FLAG).ret == 0
    desk.write_skill(skill())
    configure(desk, reasoning_effort="none")
    assert desk.pytest("--skillopt-eval=best_skill.md", NO_FLAG).ret == 1
