"""Each key and each file of a suite is used, or is named in a warning."""

import copy
import json

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.support.suites import SKILL, checks_of, items_of, suites_under

CONTAINS = {"type": "contains", "value": "a"}
FILES = [{"path": "a.txt", "content": "x"}]
#: By reader, its files. A mapping under one of `DATA` holds the author's own names, and so has no unknown key.
SUITES = {
    "items": {
        "items.json": {
            "checks": [{"max_words": 9}],
            "items": [
                {"prompt": "A", "files": FILES, "checks": [CONTAINS, {"type": "grader", "value": "Kind"}]},
                {"messages": [{"role": "user", "content": "B"}], "assertions": [{"text": "Kind"}]},
            ],
        }
    },
    "evals": {
        "evals/evals.json": {
            "skill_name": "desk",
            "evals": [
                {"prompt": "A", "assertions": [{"text": "Kind"}, CONTAINS, {"type": "file_exists", "path": "a"}]},
            ],
        }
    },
    "triggers": {"triggers.json": {"should_trigger_prompts": [{"prompt": "A", "reason": "Plain"}]}},
    "promptfoo": {
        "promptfooconfig.json": {
            "prompts": [{"raw": "{{q}}", "label": "plain"}],
            "defaultTest": {"options": {"prefix": "Hi "}, "assert": [CONTAINS]},
            "tests": ["file://more.json", {"vars": {"q": "A"}, "assert": [{"$ref": "#/defaultTest/assert/0"}]}],
            "scenarios": [
                {"config": [{"vars": {"q": "B"}}], "tests": [{"assert": [{"type": "similar", "value": "x"}]}]}
            ],
        },
        "more.json": [{"vars": {"q": "C"}, "assert": [{"type": "assert-set", "threshold": 1, "assert": [CONTAINS]}]}],
    },
    "waza": {
        "eval.yaml": {
            "skill": "desk",
            "tasks": ["tasks/*"],
            "graders": [{"type": "text", "config": {"contains": ["a"]}}],
        },
        "tasks/a.json": {
            "inputs": {"prompt": "A", "files": FILES},
            "expected": {"outcomes": [{"type": "task_completed"}], "behavior": {"max_tool_calls": 3}},
            "graders": [
                {"type": "file", "config": {"content_patterns": [{"path": "a", "must_match": ["b"]}]}},
                {"type": "tool_constraint", "config": {"expect_tools": [{"tool": "view"}]}},
                {"type": "prompt", "config": {"prompt": "Kind"}},
            ],
        },
    },
    "vally": {
        "eval.yaml": {
            "scoring": {"threshold": 1},
            "stimuli": [
                {
                    "prompt": "A",
                    "environment": {"files": [{"src": "SKILL.md", "dest": "a"}]},
                    "graders": [
                        {"type": "output-contains", "config": {"substring": "a"}},
                        {"type": "tool-calls", "config": {"required": [{"name": "view"}]}},
                        {"type": "completed"},
                    ],
                }
            ],
        },
        "old.eval.yaml": {
            "scenarios": [
                {"prompt": "B", "setup": {"files": FILES}, "assertions": [{"type": "output_contains", "value": "a"}]}
            ]
        },
    },
    "plugin_eval": {
        "evals/a/case.yaml": {
            "context": {"add_dirs": []},
            "execution": {"append_system_prompt": ""},
            "graders": [
                {"type": "regex", "pattern": "a", "target": {"source": "file", "path": "a"}},
                {"type": "tool_order", "before": {"tool": "Read", "input_match": "a"}, "after": "Write"},
            ],
        },
        "evals/a/prompt.md": {"tags": ["a"]},
        "evals/a/graders/kind.md": {"type": "llm"},
    },
    "harbor": {"tasks/a/task.toml": {"verifier": {"timeout_sec": 9}, "environment": {"workdir": "/app"}}},
}
DATA = ("vars",)


def save(folder, files):
    for name, document in files.items():
        if name.endswith(".md"):
            document = f"---\n{json.dumps(document)}\n---\nBe kind.\n"
        elif name.endswith(".toml"):
            document = as_toml(document)
            folder.write("tasks/a/instruction.md", "Go")
            folder.write("tasks/a/tests/test.sh", "true")
        folder.write(name, document)


def as_toml(document):
    def value(given):
        inner = (f"{key} = {value(each)}" for key, each in given.items()) if isinstance(given, dict) else None
        return "{" + ", ".join(inner) + "}" if inner else json.dumps(given)

    return "\n".join(f"{key} = {value(given)}" for key, given in document.items())


def mappings(node):
    if isinstance(node, dict):
        yield node
    for key, inner in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        if key not in DATA:
            yield from mappings(inner)


@pytest.mark.parametrize("reader", SUITES)
def test_a_suite_whose_keys_are_all_used_has_no_such_warning(folder, reader):
    save(folder, SUITES[reader])
    problems = folder.problems()
    assert not problems.errors
    assert not [warning for warning in problems.warnings if "no effect" in warning or "not read" in warning]


@pytest.mark.parametrize("reader", SUITES)
@settings(
    max_examples=3,
    derandomize=True,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.from_regex(r"zq[a-z_]{2,8}", fullmatch=True), st.sampled_from(["text", 7, True, ["a"], {"a": 1}]))
def test_an_unknown_key_anywhere_is_named(folder, reader, key, value):
    for index in range(len(list(mappings(list(SUITES[reader].values()))))):
        files = json.loads(json.dumps(SUITES[reader]))
        changed = list(mappings(list(files.values())))[index]
        changed[key] = copy.copy(value)
        save(folder, files)
        problems = folder.problems()
        assert key in " ".join([*problems.warnings, *problems.errors]), changed


@pytest.mark.parametrize(
    ("reader", "name"),
    [
        ("items", "more-items.csv"),
        ("evals", "evals/files/unused.txt"),
        ("promptfoo", "promptfooconfig.night.json"),
        ("waza", "tasks/deeper/b.yaml"),
        ("plugin_eval", "evals/a/graders/kind.txt"),
        ("plugin_eval", "evals/mocks/shop/price.txt"),
        ("harbor", "tasks/a/solution/solve.sh"),
    ],
)
def test_a_file_that_is_not_read_is_named(folder, reader, name):
    save(folder, SUITES[reader])
    before = set(folder.problems().warnings)
    folder.write(name, SUITES["promptfoo"]["promptfooconfig.json"])
    (warning,) = set(folder.problems().warnings) - before
    assert any(
        part in warning.replace(str(folder.path), "")
        for part in name.split("/")[-3:]
        if part not in ("a", "evals", "tasks")
    )


def test_evals_json_at_the_top_of_a_repository_finds_its_skill(folder):
    folder.write("../other/SKILL.md", SKILL.replace("desk", "other"))
    folder.write("../evals/evals.json", {"skill_name": "desk", "evals": [{"prompt": "A", "assertions": ["Kind"]}]})
    for path in (folder.path, folder.path.parent):
        assert [(suite.root, len(items_of(suite))) for suite in suites_under(path)] == [(folder.path, 1)]


def test_a_reference_is_the_rubric_of_a_case_with_no_other_and_becomes_notes(folder):
    cases = [
        {"question": "A", "ground_truth": "Says six days"},
        {
            "prompt": "B",
            "expected_output": "A list",
            "trap": "A table",
            "assertions": [{"text": "Kind", "trap": "Curt"}],
        },
    ]
    folder.write("evals/evals.json", cases)
    first, second = folder.items()
    assert checks_of(first) == [("grader", "The answer does what this describes: Says six days", {})]
    assert second.notes == second.author_notes == "expected_output: A list\ntrap: A table\ntrap: Curt"
