"""The benchmarks' simulated optimizer must teach every tool alike, and only from evidence."""

import json

from benchmarks.simulation import Models, Task
from benchmarks.worlds import guard_in_world
from tests.support.server import Call

TASK = Task(1)
INSTANT = {"target": (0, 0), "optimizer": (0, 0)}


def ask(models, model, system, user):
    turns = [{"role": "system", "content": system}, {"role": "user", "content": user}]
    return models(Call("", {}, {"model": model, "messages": turns}))


def mean_score(system, layout, read):
    scores = []
    for seed in range(100):
        models = Models(TASK, seed, INSTANT)
        shown = [layout.format(ask(models, "target", TASK.skill, t.question), t.code) for t in TASK.splits["train"][:8]]
        scores.append(TASK.held_out_score(TASK.skill + read(ask(models, "optimizer", system, "\n".join(shown)))))
    return sum(scores) / len(scores)


def appended(patch):
    return "\n".join(edit["content"] for edit in patch["edits"])


def test_the_same_failures_teach_as_much_in_any_layout_and_nothing_without_the_answers():
    scores = [
        mean_score('{"edits": []}', "<answer>{}</answer> expected: {}", lambda text: appended(json.loads(text))),
        mean_score('{"patch": {"edits": []}}', "Gold: {1}\n{0}", lambda text: appended(json.loads(text)["patch"])),
        mean_score("", "## Output\n{}\n## Feedback\nIt is '{}'.", str),
    ]
    first = TASK.held_out_score(TASK.skill)
    assert min(scores) > first + 0.2
    assert max(scores) - min(scores) < 0.05
    assert mean_score("", "{}", str) == first


def test_on_a_target_that_any_edit_throws_a_harmless_edit_is_green_and_no_must_pass_failure_is_missed(tmp_path):
    runs = [guard_in_world(tmp_path / str(seed), seed, noisy=True) for seed in (1, 2)]
    assert [(run["Harmless edit red"], run["Of those, unseen"]) for run in runs] == [(0, 0)] * 2
    assert any(run["Fails a must_pass item"] for run in runs)
