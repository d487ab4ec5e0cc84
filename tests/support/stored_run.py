"""Run folders written by hand, for reports on runs that would be slow or hard to bring about."""

from pytest_skillopt.core.types import Check, CheckResult, Item, Outcome, Rollout, Status, mean_scores
from pytest_skillopt.evidence.comparison import compare, paired
from pytest_skillopt.runs.folder import MANIFEST, RESULT, SCORED_SKILL, RunFolder

USAGE = {"calls": 9, "cached": 1, "failed": 0, "input_tokens": 900, "output_tokens": 90, "cost": 0.25}


def outcomes(split, marks):
    """One item for each letter: passed, failed or errored."""
    statuses = {"p": Status.PASSED, "f": Status.FAILED, "e": Status.ERRORED}
    return {
        f"{split}-{n}": Outcome(
            Item(f"{split}-{n}", f"Question {n}", (Check("contains", "x"),)),
            Rollout(f"An answer that {statuses[mark]}"),
            (CheckResult(statuses[mark], expected='contains "x"'),),
        )
        for n, mark in enumerate(marks)
    }


def step(action, train="pf", val="pf", **facts):
    return {"action": action, "train": outcomes("train", train), "val": outcomes("val", val), **facts}


def training_run(path, *, val=("ff", "pp"), test=("f" * 8, "p" * 8), steps=(), skills=("A\n", "A\nB\n"), **manifest):
    """`val`, `test` and `skills` are the first skill's and the best one's."""
    run = RunFolder(path)
    scores = {name: [outcomes(name, marks) for marks in pair] for name, pair in (("val", val), ("test", test))}
    for name, (first, best) in scores.items():
        run.write_predictions(f"{name}_initial", first.values())
        run.write_predictions(f"{name}_best", best.values())
    run.write("initial_skill.md", skills[0])
    run.write(SCORED_SKILL, skills[1])
    run.write_json("history.json", {"steps": [_record(run, n, **one) for n, one in enumerate(steps, 1)]})
    held_out = compare(paired(scores["test"]), same_skill=skills[0] == skills[1])
    first, best = (mean_scores(side.values()).as_json() for side in scores["val"])
    common = {"mode": "train", "suite": path.parent.name}
    run.write_json(
        MANIFEST,
        {
            **common,
            "started": "2026-01-02T03:04:05+00:00",
            "suite_path": f"../../../suites/{path.parent.name}",
            "skill_path": f"../../../suites/{path.parent.name}/SKILL.md",
            "command": ["pytest", "--skillopt-train"],
            "working_folder": "../../..",
            "overrides": [],
            "models": {"target": "openai:small", "optimizer": "openai:large"},
            "items": {"train": 2, "val": len(val[0]), "test": len(test[0])},
            **manifest,
        },
    )
    result = {"status": "completed", "stop_reason": "finished", "message": "", "run_type": "live", "partial": False}
    result |= {"verdict": held_out.verdict if held_out else "no_held_out", "held_out": held_out and held_out.as_json()}
    result |= {"validation": {"baseline": first, "best": best}}
    result |= {"edits": [], "removed": [], "caveats": [], "seconds": 1, "usage": {}, "usage_total": {"target": USAGE}}
    run.write_json(RESULT, {**common, **result})
    return run


def _record(run, number, *, action, train, val, **facts):
    digest = [{"id": key, "status": outcome.status} for key, outcome in train.items()]
    run.write_json(f"steps/step_{number:04d}/trajectory_digest.json", {"items": digest})
    run.write(f"steps/step_{number:04d}/candidate_skill.md", facts.pop("text", f"Candidate {number}"))
    run.write_predictions(f"val_step_{number:04d}", val.values())
    score = mean_scores(val.values()).as_json()
    record = {"step": number, "kind": "step", "action": action, "train": mean_scores(train.values()).as_json()}
    record |= {"validation": score, "best": score, "fixed": [], "broken": [], "edits": [], "blamed": []}
    return {**record, "skill_chars": 4, **facts}
