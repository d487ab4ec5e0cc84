"""The baseline at a commit is that commit's own skill file, with the files that it had."""

import shutil

import pytest

from tests.support import hidden_rules
from tests.support.desk_model import commit, git, skill, without

HEAD = "--skillopt-baseline=git:HEAD"
REFUNDS = ["test-refunds-0", "test-refunds-1"]


def assert_refunds_regressed(desk, *arguments):
    assert (desk.pytest(*arguments or ["--skillopt-eval=suites"], HEAD).ret, len(desk.project.runs())) == (1, 1)
    assert desk.result["gate"]["regressions"] == REFUNDS


@pytest.mark.parametrize("way", ["skill_init", "link", "absolute link", "linked folder", "link named on the line"])
def test_a_suite_that_is_pointed_at_another_skill_is_compared_with_the_one_it_had(desk, way):
    own, current = desk.folder / "SKILL.md", desk.project.path / "current"
    for name, text in (("v1", skill()), ("v2", without("refunds"))):
        (desk.project.path / name).mkdir()
        (desk.project.path / name / "prompt.md").write_text(text)

    def point_at(name):
        for link in (own, current):
            link.unlink(missing_ok=True)
        if way == "skill_init":
            (desk.folder / "skillopt.yaml").write_text(f"env: {{skill_init: ../../{name}/prompt.md}}")
        elif way == "linked folder":
            current.symlink_to(name)
            own.symlink_to("../../current/prompt.md")
        else:
            own.symlink_to(f"{desk.project.path if way == 'absolute link' else '../..'}/{name}/prompt.md")

    point_at("v1")
    commit(desk.project.path)
    point_at("v2")
    named = ["--skillopt-eval=suites/desk/SKILL.md", "suites"] if way == "link named on the line" else []
    assert_refunds_regressed(desk, *named)


def test_a_skill_that_a_flag_names_is_read_from_the_commit(desk):
    path = desk.folder / "prompt.md"
    path.write_text(skill())
    commit(desk.project.path)
    path.write_text(without("refunds"))
    assert_refunds_regressed(desk, "--skillopt-eval=suites", f"--skillopt-set=env.skill_init={path}")


@pytest.fixture
def rules(desk):
    desk.write_skill(hidden_rules.SKILL)
    path = desk.folder / "references/rules.md"
    path.parent.mkdir()
    path.write_text(skill())
    return path


@pytest.mark.parametrize("absorbed", [False, True])
def test_a_submodule_gives_the_files_that_the_commit_pinned(desk, rules, absorbed):
    commit(rules.parent)
    if absorbed:
        git(desk.project.path, "init", "--quiet")
        git(desk.project.path, "submodule", "add", "./rules", "suites/desk/references")
        git(desk.project.path, "submodule", "absorbgitdirs")
    commit(desk.project.path)
    rules.write_text(without("refunds"))
    commit(rules.parent)
    assert_refunds_regressed(desk)
    assert git(rules.parent, "status", "--short") == ""


def test_a_submodule_without_that_commit_is_refused_unless_the_skill_does_not_need_it(desk, rules):
    vendored = desk.folder / "vendor"
    shutil.copytree(rules.parent, vendored)
    for folder in (vendored, rules.parent, desk.project.path):
        commit(folder)
    shutil.rmtree(vendored / ".git")
    assert desk.gate(HEAD).ret == 0

    shutil.rmtree(rules.parent / ".git")
    rules.write_text(without("refunds"))
    commit(rules.parent)
    ran = desk.gate(HEAD)
    assert (ran.ret, desk.calls) == (4, [])
    ran.stderr.fnmatch_lines(["*cannot be had*submodule suites/desk/references*--skillopt-record*"])


@pytest.mark.parametrize("deleted", [False, True])
def test_a_file_that_git_ignores_is_refused(desk, rules, deleted):
    desk.write_skill(hidden_rules.SKILL + "Follow references/rules.md.\n")
    (desk.project.path / ".gitignore").write_text("references/\n")
    commit(desk.project.path)
    if deleted:
        rules.unlink()
    ran = desk.gate(HEAD)
    assert (ran.ret, desk.calls) == (4, [])
    ran.stderr.fnmatch_lines(["*cannot be had*git ignores suites/desk/references/rules.md*"])


def test_a_file_that_is_new_since_the_commit_is_part_of_the_change(desk, rules):
    commit(desk.project.path)
    (rules.parent / "tone.md").write_text("Be kind.")
    assert (desk.gate(HEAD).ret, desk.result["gate"]["baseline"]["same_skill"]) == (0, False)
