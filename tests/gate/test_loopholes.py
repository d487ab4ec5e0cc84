"""Ways in which a damaged skill could slip past the gate."""

import shutil

import pytest

from tests.support.desk_model import commit, git, skill, without
from tests.support.project import SCRIPTED


def test_every_suite_of_a_shell_glob_is_scored(project):
    project.suite("alpha", skill=without("refunds"))
    project.suite("beta", skill=skill())
    ran = project.pytest("--skillopt-eval", "suites/alpha", "suites/beta", *SCRIPTED)
    ran.assert_outcomes(passed=62, failed=2)


@pytest.mark.parametrize(
    "arguments",
    [
        ["suites/alpha/SKILL.md", "suites/beta/SKILL.md"],
        ["suites/beta/test/items.json", "suites/beta"],
        [""],
        ["suites", "--setup-plan"],
    ],
)
def test_a_command_that_cannot_mean_what_it_says_is_refused(project, arguments):
    project.suite("alpha")
    project.suite("beta")
    assert (project.pytest(*SCRIPTED, "--skillopt-eval", *arguments).ret, project.runs("beta")) == (4, [])


def test_a_renamed_suite_is_compared_with_its_old_self(desk):
    commit(desk.project.path)
    git(desk.project.path, "mv", "suites/desk", "suites/renamed")
    (desk.project.path / "suites/renamed/SKILL.md").write_text(without("refunds"))
    assert desk.gate("--skillopt-baseline=git:HEAD").ret == 1


def test_a_gated_skill_that_lost_its_items_is_refused(desk):
    desk.record()
    desk.project.suite("other", skill=skill())
    for split in ("train", "val", "test"):
        shutil.rmtree(desk.folder / split, ignore_errors=True)
    (desk.folder / "skillopt.yaml").unlink(missing_ok=True)
    assert desk.gate().ret == 4


def test_a_red_gate_records_nothing(desk):
    desk.write_skill(without("refunds"))
    assert desk.gate("--skillopt-record", "--skillopt-min-score=1").ret == 1
    assert not (desk.folder / "baseline.json").exists()
