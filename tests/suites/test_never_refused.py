"""What one check or one case of another tool's suite lacks skips that alone, by name."""

import pytest

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.suites.discovery import unread_tests
from tests.support.suites import checks_of, skips_of

WAZA = {"eval.yaml": {"skill": "desk", "tasks": ["tasks/*.json", "later/*.json"]}}
SAYS_A = {"type": "output-contains", "config": {"substring": "a"}}
FINDS_A = "---\ntype: regex\npattern: a\n---\n"
WITH_A_CALL = [{"role": "user", "content": "Stock?"}, {"role": "tool", "content": "3"}]
CASE = {"prompt": "Hi", "assertions": ["Is kind"]}
SUITES = {
    "promptfoo's schema": (
        {
            "s.json": "{",
            "promptfooconfig.json": {
                "tests": [
                    {"vars": {"prompt": "Hi"}, "assert": ["is-json", {"type": "is-json", "value": "file://s.json"}]}
                ]
            },
        },
        "s.json:1: invalid JSON",
    ),
    "waza's schema": (
        {
            **WAZA,
            "s.json": "{",
            "tasks/a.json": {
                "inputs": {"prompt": "Hi"},
                "expected": {"output_contains": ["a"]},
                "graders": [{"type": "json_schema", "config": {"schema_file": "s.json"}}],
            },
        },
        "s.json:1: invalid JSON",
    ),
    "a plugin's grader": (
        {"evals/c/prompt.md": "Hi", "evals/c/graders/a.md": FINDS_A, "evals/c/graders/b.md": "---\ntype: [\n---\n"},
        "b.md:3: invalid YAML",
    ),
    "a plugin's prompt": (
        {"evals/c/prompt.md": "Hi", "evals/d/prompt.md": "", **{f"evals/{n}/graders/a.md": FINDS_A for n in "cd"}},
        "prompt is empty",
    ),
    "Vally's prompt": (
        {"eval.yaml": {"stimuli": [{"prompt": text, "graders": [SAYS_A]} for text in ("Hi", "")]}},
        "prompt is empty",
    ),
    "a prompt in evals.json": ({"evals.json": [CASE, {**CASE, "prompt": ""}]}, "prompt is empty"),
    "a call in evals.json": (
        {"evals.json": [CASE, {"messages": WITH_A_CALL, "assertions": ["Is 3"]}]},
        "tool call",
    ),
}


@pytest.mark.parametrize("name", SUITES)
def test_the_rest_of_the_suite_runs(folder, name):
    files, reason = SUITES[name]
    for path, content in files.items():
        folder.write(path, content)
    items = folder.items()
    ((_, why),) = [skip for one in items for skip in skips_of(one)]
    assert reason in why
    assert sum(len(checks_of(one)) for one in items) == 1


def test_one_of_wazas_globs_may_match_nothing(folder):
    folder.write("eval.yaml", WAZA["eval.yaml"])
    folder.write("tasks/a.json", {"inputs": {"prompt": "Hi"}, "expected": {"output_contains": ["a"]}})
    assert any("no file matches later/*.json" in warning for warning in folder.load().warnings)


@pytest.mark.parametrize("name", ["promptfooconfig.ts", "tests/eval.yaml", "evals/smoke-eval.yml"])
def test_tests_that_no_reader_takes_are_named(folder, name):
    path = folder.write(name, "tasks: [{prompt: Hi}]")
    (warning,) = unread_tests(folder.path)
    assert warning.startswith(f"{path}: not read")


def test_an_item_of_our_own_format_that_cannot_be_sent_is_refused(folder):
    folder.write("items.json", [{"prompt": "And now?", "messages": WITH_A_CALL, "contains": "3"}])
    with pytest.raises(InputError, match="tool call"):
        folder.load()
