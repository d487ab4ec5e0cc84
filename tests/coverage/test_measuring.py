import json
import subprocess

import pytest

from pytest_skillopt.core.errors import CallError
from pytest_skillopt.coverage.work import most_rollouts
from pytest_skillopt.execution.options import Limits
from pytest_skillopt.report.terminal import summary
from pytest_skillopt.runs import load_run
from tests.support import planted
from tests.support.planted import cover, states
from tests.support.project import SCRIPTED


def sections(run):
    return {section["title"]: section for section in run.result["coverage"]["sections"]}


def test_every_planted_state_is_found_with_its_items(tmp_path):
    run = cover(tmp_path)
    found, coverage = sections(run), run.result["coverage"]
    assert states(run) == planted.STATES
    assert found["Refunds"] | {"file": "SKILL.md", "lines": [6, 7], "tokens": 6} == found["Refunds"]
    assert found["Refunds"]["items"] == ["refunds-t0", "refunds-t1"]
    assert found["Old terms"]["items"] == ["billing-t0", "billing-t1"]
    assert found["Billing"]["items"] == ["billing-t-urgent"]
    assert found["Shipping"]["items"][0].startswith("shipping")
    assert coverage["sections"][found["Shipping"]["covered_by"][0]]["title"] == "Delivery"
    assert coverage["pass_without_skill"] == ["greeting-t0", "greeting-t1"]
    needed = sum(found[title]["tokens"] for title in ("Refunds", "Warranty", "Billing"))
    assert coverage["percent"] == round(100 * needed / sum(one["tokens"] for one in found.values()), 1)
    assert "| Old terms | SKILL.md:21-22 | 7 | harmful | billing-t0, billing-t1 |" in run.folder.text("report.md")


@pytest.mark.parametrize(
    ("skill", "topics", "expected"),
    [
        (
            "- For refunds say REF-1.\n- For refunds say REF-1 again.\n- Rest.\n- For refunds say REF-1 thrice.\n",
            ["refunds"],
            ["redundant", "redundant", "untested", "redundant"],
        ),
        (
            "- For refunds say REF-1. For shipping say SHIP-2.\n- For refunds say REF-1.\n- Rest.\n",
            ["refunds", "shipping"],
            ["needed", "redundant", "untested"],
        ),
        (
            "- Never answer about refunds.\n- Never answer about refunds!\n- For refunds say REF-1.\n",
            ["refunds"],
            ["harmful", "harmful", "untested"],
        ),
    ],
    ids=["three copies", "a copy of a needed part", "two parts that do the same harm"],
)
def test_parts_that_overlap(tmp_path, skill, topics, expected):
    run = cover(tmp_path, skill=skill, test=[planted.item(topic, "a") for topic in topics])
    assert list(states(run).values()) == expected


def test_an_item_may_need_several_parts_and_they_may_lie_in_a_linked_file(tmp_path):
    (tmp_path / "desk/references").mkdir(parents=True)
    (tmp_path / "desk/references/more.md").write_text("# Old\nNothing.\n\n# Ships\nFor shipping say SHIP-2.\n")
    both = {"id": "both", "prompt": "refunds, shipping", "checks": [{"type": "regex", "value": "REF-1 SHIP-2"}]}
    run = cover(tmp_path, skill="# Refunds\nFor refunds say REF-1.\n", test=[both])
    assert states(run) == {"Refunds": "needed", "Old": "untested", "Ships": "needed"}
    assert (sections(run)["Ships"]["file"], sections(run)["Ships"]["lines"]) == ("references/more.md", [4, 5])


RULES = "".join(f"Rule {number} is one that no item tests.\n" for number in range(20))


@pytest.mark.parametrize(
    "untested",
    [
        "\n" + RULES.replace("\n", "\n\n"),
        RULES,
        RULES.replace("Rule", "- Rule"),
        RULES.replace("Rule", "  - Rule"),
        "\n| Rules |\n|---|\n" + RULES.replace("Rule", "| Rule"),
        RULES.replace("Rule", "<more>\nRule").replace(".", ".\n</more>"),
    ],
    ids=["paragraphs", "lines", "list items", "inner items", "rows", "tags"],
)
def test_untested_rules_in_a_needed_section_lower_the_figure_at_little_cost(tmp_path, untested):
    skill, test = "## Tone\nBe kind.\n\n## Refunds\n- For refunds say REF-1.\n", [planted.item("refunds", "a")]
    before, after = (
        cover(tmp_path / name, skill=skill + more, test=test) for name, more in (("a", ""), ("b", untested))
    )
    assert list(states(after).values()).count("untested") >= len(states(after)) - 1
    assert after.result["coverage"]["needed_tokens"] == before.result["coverage"]["needed_tokens"]
    assert (before.result["coverage"]["percent"], after.result["coverage"]["percent"] < 5) == (75, True)
    assert len(after.calls) <= len(before.calls) + 5


@pytest.mark.parametrize(
    "skill",
    [
        "# Desk\n\n- For refunds say REF-1.\n- We ship to every country of the Union.\n- Keep to references/tone.md.\n",
        "<a>\n\n## Refunds\n\nFor refunds say REF-1.\n\n</a>\n\n<b>\nWe ship to every country of the Union.\n</b>\n",
    ],
    ids=["a title and a linked file", "XML sections"],
)
def test_one_tested_rule_does_not_cover_the_rules_after_it(tmp_path, skill):
    (tmp_path / "desk/references").mkdir(parents=True)
    (tmp_path / "desk/references/tone.md").write_text("Be kind.\n")
    test, settings = [planted.item("refunds", "a")], ["evaluation.coverage_fail_under=80"]
    run = cover(tmp_path, skill=skill, test=test, settings=settings)
    assert (run.exit_code, run.result["coverage"]["needed_tokens"]) == (1, 6)


def test_random_flips_do_not_make_an_idle_part_needed(tmp_path):
    runs = [states(cover(tmp_path / str(seed), planted.noisy(seed))) for seed in range(10)]
    assert sum("needed" in (found["History"], found["Tone"]) for found in runs) == 0
    assert sum(found["Refunds"] == "needed" for found in runs) >= 9


@pytest.mark.parametrize(("hints", "most"), [(True, 300), (False, 400)])
def test_thirty_needed_parts_and_forty_items_take_a_fraction_of_the_calls(tmp_path, hints, most):
    skill, items, reply, truth = planted.long_skill(30, hints=hints)
    run = cover(tmp_path, reply, skill, items)
    assert states(run) == truth
    assert len(run.calls) <= most


def test_an_item_that_fails_twice_by_chance_still_shows_its_need(tmp_path):
    def unlucky(role, system, user):
        is_unlucky = system.count("## ") == 8 and system.count("<!-- -->") < 2
        return "No idea." if is_unlucky and "warranty" in user else planted.answer(system, user)

    run = cover(tmp_path, unlucky)
    assert states(run) == planted.STATES


def test_the_next_commands_name_the_suite_and_the_models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = ("pytest", "--skillopt-target", "simulated", "--skillopt-set=env.exec_timeout=9", "--skillopt-split=test")
    said = "\n".join(summary(load_run(cover(tmp_path, command=command).folder)))
    assert "pytest-skillopt grow desk --uncovered --target=simulated --set=env.exec_timeout=9 --split=test\n" in said
    assert "pytest --skillopt-train desk --skillopt-prune --skillopt-target=simulated --skillopt-set=" in said
    assert "the suite's own skill" not in said


def test_a_budget_holds_and_the_same_command_resumes(tmp_path):
    whole = cover(tmp_path / "whole")
    stopped = cover(tmp_path, settings=["evaluation.coverage_fail_under=99"], limits=Limits(45), use_cache=False)
    assert (stopped.exit_code, len(stopped.calls)) == (2, 45)
    assert "untested" not in states(stopped).values()
    assert not any("coverage fails" in line for line in summary(load_run(stopped.folder)))
    resumed = cover(tmp_path, settings=["evaluation.coverage_fail_under=99"], use_cache=False)
    assert resumed.result["coverage"]["sections"] == whole.result["coverage"]["sections"]
    assert len(resumed.calls) == len(whole.calls) - 45


def test_a_failed_call_is_never_a_need(tmp_path):
    def reply(role, system, user):
        if system and "kettles" not in system:
            raise CallError("the request was turned away")
        return planted.answer(system, user)

    run = cover(tmp_path, reply)
    assert (run.exit_code, states(run)["History"]) == (2, "unclear")


def test_a_coin_stays_within_the_dry_runs_most(tmp_path):
    run = cover(tmp_path, planted.noisy(1, rate=0.5))
    assert len(run.calls) <= 11 + most_rollouts(8, 11)
    assert run.result["status"] == "completed"


RECITED = "## Refunds\nSay REF-1.\n\n## <b>Tone</b>\nBe <i>kind</i>.\n"


def test_ci_fails_under_the_minimum_and_names_the_unguarded_change(project):
    suite = project.suite(splits={"test": [planted.item("refunds", "a")]}, skill=RECITED)
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"]):
        subprocess.run([*git, *command], cwd=project.path, check=True)
    (suite / "SKILL.md").write_text(RECITED + "\n## Returns\nSay RET-9.\n")
    flags = ("--skillopt-eval=suites", *SCRIPTED, "--skillopt-baseline=git:HEAD", "--skillopt-summary=pr.md")
    result = project.pytest(*flags, "--skillopt-cov", "--skillopt-cov-fail-under=80")
    assert result.ret == 1
    result.stdout.fnmatch_lines(
        [
            "desk: coverage fails: 30% is under the minimum of 80%",
            "*Refunds*1-2*3*needed*refunds-a",
            "*changed since the baseline, and needed by no test: Returns (SKILL.md:7-8, untested)",
        ]
    )
    assert "Returns (SKILL.md:7-8, untested)" in (project.path / "pr.md").read_text()
    page = (project.runs()[-1] / "report.html").read_text(encoding="utf-8")
    assert 'class="part needed"' in page
    assert "<i>kind" not in page
    assert project.pytest(*flags, "--skillopt-cov-fail-under=30").ret == 0


def test_the_dry_run_prices_it(project):
    project.suite(splits={"test": planted.items()}, skill=planted.SKILL)
    price = f"--skillopt-set=model.target_price={json.dumps([1000, 1000])}"
    result = project.pytest("--skillopt-eval=suites", *SCRIPTED, "--skillopt-cov", "--skillopt-dry-run", price)
    result.stdout.fnmatch_lines(["*coverage*8 parts*", "*usually*79 calls*about $3?.*", "*at most*299 calls*"])
    assert not project.runs()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--skillopt-cov"], "--skillopt-cov goes with --skillopt-eval"),
        (["--skillopt-eval=suites", "--skillopt-cov-fail-under=0.8"], "write 80 for 80%"),
        (["--skillopt-eval=suites", "--skillopt-prune"], "--skillopt-prune goes with --skillopt-train"),
    ],
)
def test_misuse_is_refused(project, flags, message):
    result = project.pytester.runpytest_inprocess(*flags)
    assert result.ret == 4
    assert message in result.stderr.str()
