"""Many skills in one repository: one config, one command, and only what a change can affect."""

import asyncio
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.suite import NotRun
from pytest_skillopt.execution.options import GateOptions, Options
from pytest_skillopt.jobs.dispatch import carry_out
from pytest_skillopt.jobs.own_settings import command_keys
from pytest_skillopt.jobs.session import Session
from pytest_skillopt.planning.plans import planned_job, read_plans, ready
from pytest_skillopt.report import Overview, summary
from pytest_skillopt.suites.loading import load_suite
from tests.support.acting import REGISTRY
from tests.support.desk_model import commit

#: The scripted model picks the description that shares most words with a request.
DESCRIPTIONS = {"desk": "Handles refund.", "kite": "Explains kites.", "bare": "Writes poems."}
WIDE = "Explains kites, and every late parcel refund question."
QUERIES = [{"query": "late parcel refund", "should_trigger": True}, {"query": "poems", "should_trigger": False}]


class Repository:
    """desk has items and trigger tests, kite has items, and bare has neither."""

    def __init__(self, path):
        self.path = path
        self.write("skillopt.yaml", "model: {target: scripted}\n")
        self.write("shared/tone.md", "Be kind.\n")
        for name in DESCRIPTIONS:
            self.skill(name)
        self.write("skills/desk/items.json", [{"id": "d", "prompt": "A late parcel refund?", "contains": "desk rule"}])
        self.write("skills/desk/triggers.json", QUERIES)
        self.write("skills/kite/items.json", [{"id": "k", "prompt": "About kites", "contains": "kite rule"}])
        commit(path)

    def write(self, name, content):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(content if isinstance(content, str) else json.dumps(content))

    def skill(self, name, description="", more=""):
        body = f"The {name} rule. {more}" + ("See [tone](../../shared/tone.md).\n" if name == "kite" else "\n")
        head = f"---\nname: {name}\ndescription: {description or DESCRIPTIONS[name]}\n---\n"
        self.write(f"skills/{name}/SKILL.md", head + body)

    def options(self, folder=".", baseline="git:HEAD", **gate):
        chosen = GateOptions(str(self.path / folder), baseline=baseline, **gate)
        return Options(self.path, output=self.path / "outputs", gate=chosen, allow_exec=True)

    def selected(self, **gate):
        """By suite, the kinds of item that would run."""
        plans, _, _ = read_plans(self.options(changed=True, **gate), lambda _: REGISTRY)
        return {plan.suite.name: {item.agent or "body" for item in plan.items} for plan in plans}

    def gate(self, **gate):
        options = self.options(**gate)
        plans, _, _ = read_plans(options, lambda _: REGISTRY)
        session = Session(options, REGISTRY, ())
        asyncio.run(carry_out([ready(plan, options, REGISTRY) for plan in plans], session, planned_job))
        return {
            one.suite: SimpleNamespace(exit=one.exit_code, record=one.record, text="\n".join(summary(one.record)))
            for one in session.conclusions
        }


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path.resolve())


def test_the_nearer_config_wins_and_paths_start_at_the_file(repository, monkeypatch):
    root = "model: {target: scripted, grader: 'openai:far'}\ntrain: {seed: 1}\nagent: {other_skills: [skills/bare]}\n"
    repository.write("skillopt.yaml", root + "env: {skill_init: prompt.md, data_path: all.json}\n")
    repository.write("skills/skillopt.yaml", "train: {seed: 2}\nmodel: {grader: null}\n")
    repository.write("prompt.md", "The root's prompt.")
    repository.write("all.json", [{"id": "shared", "prompt": "A", "contains": "B"}])
    repository.write("evals/one/prompt.md", "Not the one that the root names.")

    desk = load_suite(repository.path / "skills/desk", REGISTRY)
    assert (desk.settings.model.target, desk.settings.model.grader, desk.settings.train.seed) == ("scripted", "", 2)
    assert desk.settings.agent.other_skills == ("../bare",)
    assert (desk.skill_path.name, [item.id for item in desk.splits["train"]]) == ("SKILL.md", ["d"])
    one = load_suite(repository.path / "evals/one", REGISTRY)
    assert (one.skill.body, [item.id for item in one.splits["train"]]) == ("The root's prompt.", ["shared"])
    monkeypatch.chdir(repository.path)
    assert "target" not in command_keys(())["model"]


def test_a_config_outside_the_project_holds_for_nothing(tmp_path):
    (tmp_path / "skillopt.yaml").write_text("train: {seed: 7}\n")
    assert load_suite(Repository(tmp_path / "inner").path / "skills/desk", REGISTRY).settings.train.seed == 42


def test_the_commits_own_root_config_runs_its_side(repository):
    repository.write("skillopt.yaml", "model: {target: scripted, target_temperature: 0.5}\n")
    changed = repository.gate(folder="skills/kite")["kite"].record.gate.baseline.changed_settings
    assert changed == {"model.target_temperature": {"before": None, "after": 0.5}}


BOTH, BODY, TRIGGERS = {"body", "trigger"}, {"body"}, {"trigger"}
MUST = [{"id": "k", "prompt": "About kites", "contains": "kite rule", "must_pass": True}]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda r: r.write("app.py", "print()"), {}),
        (lambda r: r.skill("bare", more="More."), {}),
        (lambda r: r.skill("kite", more="More."), {"kite": BODY}),
        (lambda r: r.write("shared/tone.md", "Be brief."), {"kite": BODY}),
        (lambda r: r.write("skills/kite/items.json", MUST), {"kite": BODY}),
        (lambda r: r.write("skills/desk/triggers.json", QUERIES[:1]), {"desk": BOTH}),
        (lambda r: r.write("skills/desk/triggers.json", [*QUERIES, QUERIES[0] | {"query": "A"}]), {"desk": TRIGGERS}),
        (lambda r: r.write("skills/skillopt.yaml", "evaluation: {repeats: 2}"), {"desk": BOTH, "kite": BODY}),
        (lambda r: r.write("skills/desk/conftest.py", ""), {"desk": BOTH}),
        (lambda r: r.skill("kite", WIDE), {"desk": TRIGGERS, "kite": BOTH}),
        (lambda r: shutil.rmtree(r.path / "skills/bare"), {"desk": TRIGGERS, "kite": TRIGGERS}),
    ],
    ids=[
        "app",
        "untested",
        "skill",
        "shared",
        "item",
        "fewer",
        "more",
        "settings",
        "conftest",
        "description",
        "removed",
    ],
)
def test_a_change_selects_what_it_can_affect(repository, change, expected):
    change(repository)
    assert repository.selected() == expected


def test_a_suite_that_runs_the_projects_code_is_affected_by_any_of_it(repository):
    repository.write("skillopt.yaml", "model: {target: 'command:python app.py'}\n")
    repository.write("app.py", "print(1)")
    commit(repository.path)
    repository.skill("kite", more="More.")
    assert repository.selected() == {"kite": BODY}
    repository.write("app.py", "print(2)")
    assert repository.selected() == {"desk": BOTH, "kite": BODY}
    plans, _, _ = read_plans(repository.options(), lambda _: REGISTRY)
    target = REGISTRY.providers["command"](ready(plans[0], repository.options(), REGISTRY).models["target"])
    assert target._paths == {"app.py": repository.path / "app.py"}


@pytest.mark.parametrize("baseline", ["git:HEAD", None])
@pytest.mark.parametrize("trigger_tests", [True, False])
def test_a_description_that_takes_a_neighbours_requests_is_red(repository, baseline, trigger_tests):
    if not trigger_tests:
        (repository.path / "skills/desk/triggers.json").unlink()
    if not baseline:
        repository.gate(baseline=None, record=True)
    commit(repository.path) if not (baseline and trigger_tests) else None

    repository.skill("kite", "Explains kites and their strings.")
    assert {name: one.exit for name, one in repository.gate(baseline=baseline).items()} == {"desk": 0, "kite": 0}

    repository.skill("kite", WIDE)
    desk = repository.gate(baseline=baseline)["desk"]
    assert (desk.exit, len(desk.record.gate.regressions)) == (1, 1)
    assert "its requests went to kite (1)" in desk.text
    assert not (desk.record.gate.edited or desk.record.gate.added or desk.record.gate.removed)
    assert desk.record.score.items == (3 if trigger_tests else 1)


def test_a_suite_with_an_mcp_server_is_affected_by_its_code(repository):
    repository.write("skills/kite/skillopt.yaml", "agent: {mcp_servers: [python server.py]}\n")
    commit(repository.path)
    repository.write("server.py", "print()")
    assert repository.selected() == {"kite": BODY}


@pytest.mark.parametrize("script", ["tools/check.py", "tools/lint.py"])
def test_an_inherited_checker_is_found_beside_its_config_and_counts_as_the_items(repository, script):
    checks = f"env: {{checks: [{{type: command_succeeds, value: python {script}}}]}}\n"
    repository.write("skillopt.yaml", "model: {target: scripted}\n" + checks)
    repository.write(script, "print(1)")
    commit(repository.path)
    (item,) = load_suite(repository.path / "skills/kite", REGISTRY).splits["train"]
    assert item.checks[-1].files == {script: b"print(1)"}
    assert repository.selected() == {}
    repository.write(script, "print(2)")
    assert repository.selected() == {"desk": BODY, "kite": BODY}


def test_what_a_changed_description_leaves_ungated_is_said(repository):
    def warnings(folder):
        plans, _, _ = read_plans(repository.options(folder), lambda _: REGISTRY)
        return " ".join(warning for plan in plans for warning in plan.suite.warnings)

    repository.skill("kite", WIDE)
    assert "were not run: bare, desk." in warnings("skills/kite")
    assert "were not run" not in warnings(".")
    repository.write("skills/kite/SKILL.md", "The kite rule.")
    assert "no longer offered" in warnings(".")


@pytest.mark.parametrize(("items", "key"), [("items.json", ""), ("rules.json", ", data_path: rules.json")])
def test_a_prompts_suite_at_the_root_is_gated_with_the_skills_below(repository, items, key):
    repository.write("skillopt.yaml", f"model: {{target: scripted}}\nenv: {{skill_init: AGENTS.md{key}}}\n")
    repository.write("AGENTS.md", "The root rule.")
    repository.write(items, [{"id": "r", "prompt": "A", "contains": "root rule"}])
    commit(repository.path)
    plans, _, not_run = read_plans(repository.options(), lambda _: REGISTRY)
    assert [plan.suite.root.name for plan in plans] == [repository.path.name, "desk", "kite"]
    assert [one.name for one in not_run] == ["bare"]


def test_trigger_tests_are_scored_with_a_split_suite_and_left_out_of_its_training(repository):
    item = {"prompt": "A", "contains": "desk"}
    repository.write("skills/desk/items.json", [{**item, "id": s, "prompt": s, "split": s} for s in ("train", "test")])
    repository.write("skills/desk/triggers.json", [{**QUERIES[0], "id": "test"}, {**QUERIES[1], "split": "train"}])
    repository.write("skills/desk/sql-triggers.yaml", "on: insert")
    (plan,), _, _ = read_plans(repository.options("skills/desk", None), lambda _: REGISTRY)
    assert [item.id for item in plan.items] == ["test", "trigger-test"]
    assert plan.items[1].extra["other_skills"] == {"bare": "Writes poems.", "kite": "Explains kites."}
    assert any("sql-triggers.yaml: not read" in warning for warning in plan.suite.warnings)
    assert sum(map(len, load_suite(repository.path / "skills/desk", REGISTRY).splits.values())) == 2


def test_a_skill_with_no_tests_never_stops_the_run(repository):
    repository.write("skills/bare/skillopt.yaml", "train: {seed: 1}\n")
    repository.write("drafts/skillopt.yaml", "train: {seed: 1}\n")
    repository.write("drafts/new/SKILL.md", "New.")
    plans, _, not_run = read_plans(repository.options(), lambda _: REGISTRY)
    assert (len(plans), {one.name: one.changed for one in not_run}) == (2, {"bare": False, "new": True})
    plans, _, not_run = read_plans(repository.options("skills/bare"), lambda _: REGISTRY)
    assert (plans, [one.reason for one in not_run]) == ([], ["no_tests"])

    (repository.path / "skills/kite/items.json").unlink()
    with pytest.raises(InputError, match="has lost all of its items"):
        read_plans(repository.options("skills/kite"), lambda _: REGISTRY)


def test_many_skills_that_were_not_run_share_a_row_and_are_all_named():
    left = [*(NotRun(name, Path(), "unaffected") for name in "abcd"), NotRun("e", Path(), "no_tests", True)]
    whole = Overview([], not_run=left)
    assert ([row.skill for row in whole.short_rows], whole.total.result) == (["e", "4 skills"], "5 not run")
    assert "a, b, c, d" in whole.markdown()


def test_one_command_names_what_it_did_not_run(project):
    repository = Repository(project.path)
    flags = ["--skillopt-baseline=git:HEAD", "--skillopt-changed", "--skillopt-summary=s.md", "--skillopt-json=r.json"]
    repository.skill("bare", more="More.")
    for edited in ([], ["kite"]):
        for name in edited:
            repository.skill(name, "Explains kites well.")
        ran = project.pytest("--skillopt-eval=.", "--strict-markers", *flags)
        result = json.loads((project.path / "r.json").read_text())
        assert (ran.ret, len(result["suites"])) == (0, 2 * len(edited))
        listed = {one["name"]: (one["reason"], one["changed"]) for one in result["not_run"]}
        assert listed["bare"] == ("no_tests", True)
        assert listed.get("desk") == (None if edited else ("unaffected", False))
        assert "bare" in (project.path / "s.md").read_text()
        ran.stdout.fnmatch_lines(["bare * not run * changed, but it has no tests"])
