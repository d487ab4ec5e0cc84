"""Any order of a user's commands loses no reply, passes no budget and lets no worse skill through.

The suite runs one walk through every way to stop, and a few short random ones.
`pytest tests/jobs/test_state_machine.py --hypothesis-profile=long -s` runs many.
"""

import itertools
import json
import os
import shutil
from collections import Counter
from functools import partial

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from pytest_skillopt.cli.main import main
from tests.support import hidden_rules, logged_model
from tests.support.desk_model import commit, skill
from tests.support.faults import stored_keys
from tests.support.hidden_rules import TOPICS
from tests.support.project import ROOT

TRAIN, GATE = ("--skillopt-train", "suites"), ("--skillopt-eval=suites",)
SECONDS, SLACK_SECONDS = 2, 1
#: At a dollar a thousand output tokens, with replies that use their limit.
DOLLARS_A_CALL = logged_model.OUTPUT_TOKENS / 1000
MODEL = {
    "target": "logged:target",
    "optimizer": "logged:optimizer",
    **{f"{role}_price": [0, 1000] for role in ("target", "optimizer")},
    **{f"{role}_max_tokens": logged_model.OUTPUT_TOKENS for role in ("target", "optimizer")},
}
STOPS = ("401", "calls", "cost", "-x", "ctrl-c", "kill -9", "time")
CITES_THE_FIRST = {"type": "contains", "value": hidden_rules.code(TOPICS[0])}
WORKERS = st.sampled_from([0, 0, 2])


def extra_item(word):
    return {"id": f"test-{word}-0", "prompt": f"Tell me {word} of {TOPICS[0]}", "checks": [CITES_THE_FIRST]}


class Desk(RuleBasedStateMachine):
    """The skill starts with one rule, which lies in a reference file."""

    def __init__(self, project, seen):
        super().__init__()
        self.project, self.seen = project, seen
        for name in ("suites", "outputs", ".git"):
            shutil.rmtree(project.path / name, ignore_errors=True)
        splits = hidden_rules.splits(1, 1, 1)
        splits["test"] += [extra_item(logged_model.FRAGILE), extra_item(logged_model.EXCLUSIVE)]
        self.folder, self.guarded = project.suite(splits=splits, model=MODEL), False
        self.reference = self.folder / "references/rules.md"
        self.reference.parent.mkdir()
        self.reference.write_text(hidden_rules.rule(TOPICS[0]))
        self.effort, self.stored, self.stopped = "", {}, None
        #: The topics that passed when the baseline was recorded or promoted, and at the last commit.
        self.recorded = None
        self.commit()

    def passing(self):
        text = (self.folder / "SKILL.md").read_text() + self.reference.read_text()
        topics = {topic for topic in TOPICS if hidden_rules.rule(topic) in text and not self.effort}
        if TOPICS[0] in topics and logged_model.RIVAL_TOPIC not in topics:
            topics.add(logged_model.EXCLUSIVE)
        return topics

    @property
    def breaks_must_pass(self):
        return self.guarded and logged_model.EXCLUSIVE not in self.passing()

    def run(self, command, workers=0, stop="", after=0):
        log = self.project.path / f"calls-{self.seen['commands']}.log"
        log.touch()
        self.seen["commands"] += 1
        os.environ[logged_model.SCRIPT] = json.dumps({"log": str(log), "fault": stop, "after": after})
        most = after + (80 if command == TRAIN and stop in ("calls", "cost") else 1)
        flags = {
            "calls": [f"--skillopt-max-calls={most}"],
            "cost": [f"--skillopt-max-cost={most * DOLLARS_A_CALL}"],
            "time": [f"--skillopt-max-time={SECONDS * (1 + workers)}"],
            "-x": ["-x"],
        }
        arguments = (*command, "-p", logged_model.__name__, "--assert=plain", f"-n{workers}", *flags.get(stop, ()))
        if stop in logged_model.SIGNALS:
            code = self.project.pytest(*arguments).ret
        else:
            code = self.project.pytester.runpytest_inprocess(*arguments).ret
        starts = sorted(map(float, log.read_text().split()))
        if stop in ("calls", "cost"):
            assert len(starts) <= most
        if stop == "time" and starts:
            assert starts[-1] - starts[0] <= SECONDS * (1 + workers) + SLACK_SECONDS
        self.seen["calls"] += len(starts)
        if code not in (0, 1) or (stop == "-x" and code):
            assert stop, f"exit {code} with nothing to stop it"
            assert code != 4, "the command was refused, not stopped"
            self.seen[f"stopped by {stop} with -n{workers}"] += 1
            self.stopped = command
        return code

    @rule(workers=WORKERS)
    def train(self, workers):
        assert self.run(TRAIN, workers) == 0

    @rule(command=st.sampled_from([TRAIN, GATE]), how=st.sampled_from(STOPS), after=st.integers(0, 20), workers=WORKERS)
    def stop(self, command, how, after, workers):
        if command == TRAIN:
            self.run(TRAIN, workers, how, after)
        else:
            # Past the cache, so that there are calls to stop.
            code = self.run((*GATE, "--skillopt-no-cache"), workers, how, after % 8)
            assert code or not self.is_worse(self.recorded)

    @rule(workers=WORKERS)
    def resume(self, workers):
        command, self.stopped = self.stopped or TRAIN, None
        code = self.run(command, workers)
        assert code == (0 if command == TRAIN else int(self.is_worse(self.recorded)))

    @rule(topics=st.sets(st.sampled_from(TOPICS)))
    def edit_the_skill(self, topics):
        (self.folder / "SKILL.md").write_text(skill(sorted(topics)))

    @rule(line=st.sampled_from(["<!-- checked -->", "Version 2", ""]))
    def edit_harmlessly(self, line):
        with (self.folder / "SKILL.md").open("a") as file:
            file.write(f"{line}\n")

    @rule()
    def toggle_must_pass(self):
        self.guarded, path = not self.guarded, self.folder / "test/items.json"
        *others, last = json.loads(path.read_text())
        path.write_text(json.dumps([*others, {**last, "must_pass": self.guarded}]))

    @rule(what=st.sampled_from(["reference", "setting"]))
    def break_or_mend(self, what):
        if what == "reference":
            self.reference.write_text("None." if "KB" in self.reference.read_text() else hidden_rules.rule(TOPICS[0]))
        else:
            self.effort = "" if self.effort else "none"
            (self.folder / "skillopt.yaml").write_text(
                json.dumps({"model": {**MODEL, "reasoning_effort": self.effort}})
            )

    @rule(also_commit=st.booleans())
    def record(self, also_commit):
        assert self.run((*GATE, "--skillopt-record", "--skillopt-accept=lower-score")) == self.breaks_must_pass
        self.recorded = self.recorded if self.breaks_must_pass else self.passing()
        if also_commit:
            self.commit()

    def commit(self):
        (self.folder / "commits.txt").write_text(str(self.seen["commands"]))
        commit(self.project.path)
        self.committed, self.was_guarded = self.passing(), self.guarded

    @precondition(lambda self: any(self.project.path.glob("outputs/desk/*-train")))
    @rule()
    def promote(self):
        if main(["promote", "--yes"]) == 0:
            self.seen["promoted"] += 1
            assert not self.breaks_must_pass
            # The user was shown these results, and expects the gate to hold the skill to them.
            trained = [
                run for run in self.project.runs() if run.name.endswith("train") and (run / "result.json").exists()
            ]
            rows = map(json.loads, (trained[-1] / "predictions/test_best.jsonl").read_text().splitlines())
            self.recorded = {row["id"].split("-")[1] for row in rows if row["hard"]} - {logged_model.FRAGILE}

    @rule(against_git=st.booleans(), workers=WORKERS)
    def gate(self, against_git, workers):
        command = (*GATE, "--skillopt-baseline=git:HEAD") if against_git else GATE
        worse = self.is_worse(self.committed if against_git else self.recorded)
        worse = worse or (against_git and self.was_guarded and not self.guarded)
        assert self.run(command, workers) == int(worse)
        self.seen["red gates" if worse else "green gates"] += 1

    def is_worse(self, before):
        """With no baseline, any failure is red, and no skill passes every item."""
        return self.breaks_must_pass or before is None or bool(before - self.passing())

    @invariant()
    def no_stored_reply_is_lost(self):
        outputs = self.project.path / "outputs"
        for folder in itertools.chain([outputs / ".cache"], outputs.glob("desk/*/logs"), list(self.stored)):
            keys = stored_keys(folder)
            assert keys >= self.stored.get(folder, set())
            self.stored[folder] = keys


def test_any_order_of_commands(project, desk, monkeypatch, request):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv(logged_model.SCRIPT, "")
    (project.path / ".gitignore").write_text("/*\n!/suites\n")
    is_long, seen = request.config.getoption("hypothesis_profile") == "long", Counter()

    # Random walks, even many, leave some of these out.
    walk = Desk(project, seen)
    for how, workers in itertools.product(STOPS, (0, 2)):
        # -x stops no training, and the smallest budget that training takes would nearly finish it.
        command, after = (GATE, 0) if how in ("-x", "calls", "cost") else (TRAIN, 8)
        walk.stop(command, how, after, workers)
        walk.no_stored_reply_is_lost()
        assert seen[f"stopped by {how} with -n{workers}"] == 1
    steps = [
        lambda: walk.resume(workers=0),
        walk.promote,
        lambda: walk.edit_harmlessly("Version 2"),
        lambda: walk.gate(against_git=False, workers=0),
        lambda: walk.break_or_mend("setting"),
        lambda: walk.gate(against_git=False, workers=0),
    ]
    for step in steps:
        step()
        walk.no_stored_reply_is_lost()
    assert (seen["promoted"], seen["green gates"], seen["red gates"]) == (1, 1, 1)

    # An item that becomes must_pass after training counts too.
    for is_guarded_first in (True, False):
        walk = Desk(project, seen)
        train = partial(walk.train, workers=0)
        for step in (walk.toggle_must_pass, train) if is_guarded_first else (train, walk.toggle_must_pass):
            step()
        walk.promote()
    assert seen["promoted"] == 1

    walks = settings(
        max_examples=40 if is_long else 5,
        stateful_step_count=12 if is_long else 10,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Desk(project, seen), settings=walks)
    print("\nwalked:", dict(sorted(seen.items())))
