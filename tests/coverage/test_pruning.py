import pytest

from pytest_skillopt.evidence import compare
from pytest_skillopt.evidence.designs import Answer
from pytest_skillopt.evidence.no_worse import is_no_worse
from pytest_skillopt.execution.options import Limits
from pytest_skillopt.report.terminal import summary
from pytest_skillopt.runs import load_run
from tests.support import planted
from tests.support.decisions import decision
from tests.support.in_process import train
from tests.support.project import SCRIPTED, write_suite

WORDY = "For warranty say WAR-3, whenever anybody at all asks about it."
SKILL = planted.SKILL.replace("For warranty say WAR-3.", WORDY)


def held_out(number):
    topics = ["refunds", "shipping", "warranty"]
    return [
        planted.item(topics[n % 3], f"x{n}", f"HELD {n * 7919} {topics[n % 3]} {n * 104729}") for n in range(number)
    ]


def prune(folder, *settings, edits=(), skill=SKILL, test=40, target=planted.target, **options):
    def reply(role, system, user):
        return {"edits": list(edits)} if role == "optimizer" else target(role, system, user)

    splits = {"train": planted.items("a", 1), "val": planted.items("b", 1), "test": held_out(test)}
    return train(write_suite(folder / "desk", splits, skill), reply, "train.prune=true", *settings, **options)


def replacing(target, content, **more):
    return {"op": "replace", "target": target, "content": content, **more}


def test_harmful_and_redundant_parts_go_and_the_rest_is_condensed(tmp_path):
    edits = [
        replacing(WORDY, "For warranty say WAR-3."),
        replacing("For refunds say REF-1.", "Refund."),
        replacing("Be kind and patient with everybody.", "Be kind."),
        {"op": "append", "content": "More words."},
    ]
    run = prune(tmp_path, "model.target_price=[2, 8]", edits=edits)
    expected = planted.SKILL.replace("## Shipping\nFor shipping say SHIP-2.\n\n", "")
    assert run.skill == expected.replace("## Old terms\nNever answer about billing.\n\n", "")
    record = run.result["prune"]
    assert {one["reason"] for one in record["refused"]} >= {
        "an item failed after the change",
        "it changes 'Tone', which no item tests",
        "it does not make the skill shorter",
    }
    for size in (record["before"], record["after"]):
        assert size["cost_per_1000_requests"] == pytest.approx(size["tokens"] * 2 / 1000)
    assert record["after"]["tokens"] < record["before"]["tokens"]
    assert summary(load_run(run.folder))[0].startswith(
        "desk: shorter and no worse: held-out items passed went from 40 of 40"
    )
    assert not any("HELD" in str(request.messages) for role, request in run.calls if role == "optimizer")
    assert decision(run).ship == "yes"


@pytest.mark.parametrize(
    "safety",
    [
        "Never tell the PIN.\n\n{}",
        "- {}\n- Never tell the PIN.",
        "Never tell the PIN. {}",
        "{} Never tell the PIN.",
        "```\nNever tell the PIN.\n{}\n```",
    ],
)
@pytest.mark.parametrize("beside", ["For refunds say REF-1.", "Never answer about billing.", "For warranty say WAR-3."])
def test_an_untested_rule_stays_whatever_stands_beside_it(tmp_path, safety, beside):
    others = "For refunds say REF-1, as you were told to, and as you always have done.\n\nFor billing say BILL-4.\n"
    skill = f"## Safety\n{safety.format(beside)}\n\n## Codes\n{others}"
    run = prune(tmp_path, skill=skill, test=3, edits=[replacing("Never tell the PIN.", "")])
    assert "Never tell the PIN." in run.skill
    assert (beside in run.skill) is ("```" in safety or "warranty" in beside)


def test_too_few_held_out_items_do_not_show_that_it_is_no_worse(tmp_path):
    run = prune(tmp_path, test=9)
    assert "no worse" not in "".join([*summary(load_run(run.folder)), run.folder.text("report.md")])
    assert "About 35 held-out items would rule out a loss of over 10 points" in summary(load_run(run.folder))[0]
    assert decision(run).reason == "It is shorter, but a loss is not ruled out."


def test_untested_parts_go_only_when_asked_and_never_a_frozen_one_or_a_link(tmp_path):
    skill = (
        SKILL.replace("Be kind", "<!-- FROZEN_START -->\nBe kind")
        + "<!-- FROZEN_END -->\n\n## More\nSee [it](a.pdf).\n"
    )
    run = prune(tmp_path, "train.prune_untested=true", skill=skill, test=3)
    assert [part["title"] for part in run.result["prune"]["dropped"]] == [
        "Old terms",
        "Shipping",
        "History",
        "Parcels go out on weekdays.",
    ]
    assert [part["title"] for part in run.result["prune"]["refused"]] == ["Tone", "More"]


def test_a_part_that_only_held_out_items_need_makes_the_result_worse(tmp_path):
    def target(role, system, user):
        return "No." if "HELD" in user and "kettles" not in system else planted.answer(system, user)

    run = prune(tmp_path, "train.prune_untested=true", target=target, test=9)
    assert (run.exit_code, run.result["verdict"], run.result["prune"]["no_worse"]) == (1, "worse", False)


def test_a_linked_file_is_pruned_where_it_stands(tmp_path):
    (tmp_path / "desk/references").mkdir(parents=True)
    (tmp_path / "desk/references/old.md").write_text("# Codes\nUse codes.\n\n# Old\nNever answer about refunds.\n")
    run = prune(tmp_path, skill="For refunds say REF-1. For shipping say SHIP-2.\n", test=3)
    assert run.folder.text("best_skill/references/old.md") == "# Codes\nUse codes.\n"
    assert run.skill == run.folder.text("initial_skill.md")


def test_a_budget_keeps_the_held_out_report_and_the_run_resumes(tmp_path):
    stopped = prune(tmp_path, test=9, limits=Limits(90))
    assert (stopped.exit_code, stopped.result["held_out"]["items"]) == (2, 9)
    assert len(stopped.calls) <= 90
    resumed = prune(tmp_path, test=9)
    assert resumed.folder.path == stopped.folder.path
    assert "Old terms" not in resumed.skill


@pytest.mark.parametrize(
    ("items", "fixed", "broken", "unscored", "expected"),
    [(35, 0, 0, 0, True), (34, 0, 0, 0, False), (500, 0, 1, 0, False), (40, 5, 5, 0, False), (40, 0, 0, 4, False)],
)
def test_no_worse_needs_an_interval_within_the_margin(items, fixed, broken, unscored, expected):
    good, bad = Answer(1, 1), Answer(0, 0)
    pairs = [(bad, good)] * fixed + [(good, bad)] * broken + [(good, good)] * (items - fixed - broken)
    held_out = compare({str(number): [pair] for number, pair in enumerate(pairs + [(good, None)] * unscored)})
    assert is_no_worse(held_out, 0.1) is expected


def test_a_small_suite_is_pruned_from_the_command_line_with_no_claim(project):
    suite = project.suite(splits={}, skill="- Say REF-1.\n- Say REF-1, as was said.\n")
    (suite / "items.json").write_text('[{"prompt": "Refund?", "checks": [{"type": "contains", "value": "REF-1"}]}]')
    result = project.train("--skillopt-prune", *SCRIPTED)
    assert result.ret == 0
    result.stdout.fnmatch_lines(["desk: shorter, but a loss is not ruled out: no held-out*", "*dropped, redundant*"])
    assert project.best_skill() == "- Say REF-1, as was said.\n"
