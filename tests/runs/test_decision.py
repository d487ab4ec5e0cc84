"""One decision, wherever it is shown or acted on."""

import json
import re
import shutil

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pytest_skillopt import InputError, load_run, promote
from pytest_skillopt.cli.main import main
from pytest_skillopt.dashboard.runs import ConfinedRun, Runs
from pytest_skillopt.evidence import compare, designs, paired
from pytest_skillopt.report import account, render, suite_summary, summary
from pytest_skillopt.runs import decide
from pytest_skillopt.runs.of_evaluation import CoverageRecord
from tests.support.stored_run import outcomes, training_run

SKILLS = ("Be brief.\n", "Be brief.\nCite the code.\n")
#: The first skill's marks and the best one's: a gain, a gain that breaks an item, a loss, noise, and errors.
MARKS = [("f" * 8, "p" * 8), ("p" + "f" * 9, "f" + "p" * 9), ("p" * 8, "f" * 8), ("ffpp", "pfpp"), ("ee", "ee")]
GAIN, LOSS, NOISE = MARKS[0], MARKS[2], MARKS[3]
SIZE = {"tokens": 9, "cost_per_1000_requests": None}
CUT = {"file": "SKILL.md", "title": "Tone", "lines": [1, 2], "state": "redundant"}


def figure(marks):
    found = compare(paired([outcomes("suite", side) for side in marks]), designs.by_family)
    return found and found.as_json()


def small(on_suite, variations):
    figures = {"on_suite": figure(on_suite), "variations": variations and figure(variations)}
    return {"held_out": None, "verdict": "no_held_out", **figures}


def pruned(dropped, no_worse):
    changes = {"dropped": [CUT] * dropped, "condensed": [], "refused": [], "untested_kept": 0}
    evidence = {"margin": 0.1, "no_worse": no_worse, "items_to_settle": None}
    return {"prune": {"before": SIZE, "after": SIZE, **changes, **evidence}}


def evaluated(passed, passes, has_baseline, partial):
    score = {"hard": passes / 4, "soft": passes / 4, "passed": passes, "items": 4}
    baseline = {"source": "git:main", "same_skill": False, "other_models": {}, "score": score}
    gate = {"passed": passed, "plain": not has_baseline, "regressions": [], "must_pass_failed": [], "recorded": None}
    gate |= {"min_score": None, "under_min_score": False, "baseline": baseline if has_baseline else None}
    return {"mode": "eval", "score": score, "gate": gate, "partial": partial}


def grader(kappa):
    figures = {
        "labels": 20,
        "agreement": 0.8,
        "kappa": kappa,
        "kappa_ci95": [0, 1],
        "false_passes": 2,
        "false_fails": 2,
    }
    return {"grader": {"also": [], "measured": figures}}


def looked(p_value):
    return {"looks": {"earlier": 3, "comparisons": 4, "p_value": p_value}}


def stored(folder, marks=GAIN, result=(), manifest=(), skills=SKILLS):
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "suites/desk").mkdir(parents=True)
    (folder / "suites/desk/SKILL.md").write_text(skills[0])
    run = training_run(folder / "outputs/desk/1-train", test=marks, skills=skills, **dict(manifest))
    run.write("best_skill.md", skills[1])
    run.write_json("result.json", run.json("result.json") | dict(result))
    record = load_run(run.path)
    (record.suite_path / "items.csv").write_text("prompt,contains\nHello,Hi\n")
    return record


marks, flags = st.sampled_from(MARKS), st.booleans()
kinds = st.one_of(
    st.just({}),
    st.builds(looked, st.sampled_from([0.01, 0.2])),
    st.builds(small, marks, st.none() | marks),
    st.builds(pruned, flags, flags),
    st.builds(evaluated, flags, st.integers(0, 4), flags, flags),
)
endings = st.sampled_from([{}, {}, {"status": "stopped", "stop_reason": "budget_calls", "message": "it is spent"}])
run_types = st.sampled_from(["live", "live", "live", "mixed", "mechanics"])
manifests = st.sampled_from([{}, {}, grader(0.9), grader(0.3), {"models": {"target": "scripted"}}])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(marks, kinds, endings, run_types, manifests, st.sampled_from([SKILLS, SKILLS, SKILLS, (SKILLS[0],) * 2]))
def test_every_renderer_and_promote_agree(tmp_path, capsys, marks, kind, ending, run_type, manifest, skills):
    record = stored(tmp_path / "project", marks, {**kind, **ending, "run_type": run_type}, manifest, skills)
    render(record)
    terminal, page = "\n".join(summary(record)), record.folder.text("report.html")
    texts = (terminal, record.folder.text("report.md"), suite_summary(record))
    shown = [re.search(r"ship: (\w+)", text)[1] for text in texts]
    shown += [re.search(r'class="decision (\w+)"', page)[1], account(record)["ship"]["decision"]]
    shown.append(Runs(record.path.parents[1]).detail(ConfinedRun(record.path))["decision"]["ship"])
    assert set(shown) == {record.decision.ship}

    ships = record.decision.ship == "yes" and record.mode == "train"
    # A program's next step is to resume a run that stopped, whatever its decision.
    offers = [terminal, page, *([account(record)["next"] or ""] if record.is_complete else [])]
    assert {"pytest-skillopt promote" in text for text in offers} == {ships}
    capsys.readouterr()
    assert main(["promote", "--yes", "--json", str(record.path)]) == (0 if ships else 4)
    assert json.loads(capsys.readouterr().out).get("promoted", False) == ships
    assert record.skill_path.read_text() == skills[ships]


@pytest.mark.parametrize(
    ("marks", "result", "manifest", "ship"),
    [
        (GAIN, {}, {}, "yes"),
        (LOSS, {}, {}, "no"),
        (NOISE, {}, {}, "unsure"),
        (GAIN, looked(0.2), {}, "unsure"),
        (GAIN, {}, grader(0.3), "unsure"),
        (GAIN, {"run_type": "mechanics"}, {}, "unsure"),
        (GAIN, small(GAIN, GAIN), {}, "yes"),
        (GAIN, small(GAIN, None), {}, "yes"),
        (GAIN, small(GAIN, LOSS), {}, "no"),
        (GAIN, small(GAIN, NOISE), {}, "unsure"),
        (GAIN, small(GAIN, ("fff", "ppf")), {}, "yes"),
        (GAIN, {"must_pass_failed": ["a"]}, {}, "no"),
        (GAIN, {"must_pass_unscored": ["a"]}, {}, "unsure"),
        (NOISE, pruned(1, True), {}, "yes"),
        (NOISE, pruned(1, False), {}, "unsure"),
    ],
)
def test_the_api_promotes_only_on_yes_unless_forced(tmp_path, marks, result, manifest, ship):
    record = stored(tmp_path / "project", marks, result, manifest)
    assert record.decision.ship == ship
    if ship != "yes":
        with pytest.raises(InputError, match=f"the decision is {ship}"):
            promote(record)
        assert record.skill_path.read_text() == SKILLS[0]
    written = promote(record.path, force=ship != "yes")
    assert ([path.name for path in written], record.skill_path.read_text()) == (
        ["SKILL.md", "baseline.json"],
        SKILLS[1],
    )


def test_a_folder_that_holds_no_run_or_a_damaged_one_is_named(tmp_path):
    with pytest.raises(InputError, match="is not a run's folder"):
        load_run(tmp_path)
    with pytest.raises(InputError, match=r"result\.json is damaged \(held_out\.finding\)"):
        stored(tmp_path / "project", result={"held_out": {"items": 3}})


GREEN = evaluated(True, 3, True, False)


@pytest.mark.parametrize(
    ("result", "answer"),
    [
        (looked(0.06), "Confirm it on new items first"),
        ({"held_out": None}, "Not on this evidence"),
        (GREEN, "Yes"),
        (evaluated(False, 3, True, False), "No"),
        (evaluated(True, 0, True, False), "No"),
        (evaluated(True, 3, True, True), "Not on this evidence"),
        (evaluated(True, 3, False, False), "Nothing to compare with yet"),
        ({**GREEN, "status": "stopped"}, "Not yet"),
    ],
)
def test_the_answer_in_words(tmp_path, result, answer):
    assert stored(tmp_path / "project", result=result).decision.answer == answer


def test_the_same_skill_is_nothing_to_ship_and_too_little_coverage_is_no(tmp_path):
    assert stored(tmp_path / "project", skills=(SKILLS[0],) * 2).decision.answer == "Nothing to ship"
    record = stored(tmp_path / "project", result=GREEN)
    record.coverage = CoverageRecord.model_construct(under_minimum=True, sections=[])
    assert decide(record).ship == "no"
