"""Any bytes give a suite or a clear error. SKILLOPT_FUZZ_ROUNDS asks for more than the quick default."""

import json
import os
import random
import re

import pytest
import yaml

from pytest_skillopt.checks.answers import ANSWER_CHECKS
from pytest_skillopt.core.types import Rollout
from pytest_skillopt.suites.advice import item_advice
from pytest_skillopt.suites.discovery import find_suites
from pytest_skillopt.suites.loading import inspect_suite
from pytest_skillopt.suites.skill_advice import skill_advice
from tests.checks import test_answers
from tests.suites import test_config, test_formats, test_other_tools
from tests.support.acting import REGISTRY
from tests.support.suites import SKILL, item, items_of

ROUNDS = int(os.environ.get("SKILLOPT_FUZZ_ROUNDS", "60"))
EVERY_CHECK = [
    {"type": "regex", "pattern": "a{2}", "flags": "i", "weight": 2, "skip": False},
    {"contains_all": ["a", "b"], "case_sensitive": False},
    {"number": 3, "tolerance": 1},
    {"type": "length", "min": 1, "max": 9, "unit": "words"},
    {"json_schema": test_answers.SCHEMA},
    {"not_equals": "x"},
    {"starts_with": "a"},
    {"type": "tool_called", "value": "read", "arguments": {"path": "a"}},
]
ITEMS = [item("a", checks=EVERY_CHECK, files=["a.py", {"path": "b", "content": "c"}], images=["a.py"], split="val")]
ASSERTIONS = ["Is kind", {"name": "n", "check": "c", "weight": 1}, {"type": "output_matches", "pattern": "a"}]
SETTINGS = "checks: [{contains: a}]\nsplit_ratio: [1, 1, 1]\ndata_dirs: [.]\nmax_turns: 3\n_base_: base.yaml\n"
PROMPTFOO = {"promptfooconfig.yaml": test_other_tools.CONFIG, "prompt.txt": "{{name}}", "letter.txt": "Hello"}
PROMPTFOO["more/a.csv"] = "name,__expected,__metadata:split\nBo,is-json,val"
WAZA = {"eval.yaml": test_other_tools.EVAL, "tasks/one.yaml": test_other_tools.TASK}
#: The file to damage, with the rest of its suite.
TARGETS = {
    "items.json": {"items.json": json.dumps({"checks": ["json"], "ignore_case": True, "items": ITEMS})},
    "items.jsonl": {"items.jsonl": test_formats.SAVED["jsonl with blank lines"][1]},
    "items.yaml": {"items.yaml": test_formats.YAML},
    "items.csv": {"items.csv": test_formats.CSV},
    "items.tsv": {"items.tsv": test_formats.SAVED["tsv"][1]},
    "items.xlsx": {"items.xlsx": test_formats.SAVED["xlsx"][1]},
    "evals/evals.json": {"evals/evals.json": json.dumps({"evals": [{"task": "t", "assertions": ASSERTIONS}]})},
    "promptfooconfig.yaml": PROMPTFOO,
    "more/a.csv": PROMPTFOO,
    "eval.yaml": WAZA,
    "tasks/one.yaml": WAZA,
    "skillopt.yaml": {"skillopt.yaml": test_config.BASE + SETTINGS, "base.yaml": "", "items.json": [item("a")]},
    "SKILL.md": {"SKILL.md": SKILL + "[a](a.py) references/b.md", "items.json": [item("a")]},
}
PIECES = [*(bytes([byte]) for byte in b"\0\xff\n\r\t\"'\\,;:{}[]*&!|#-/ "), b"\xff\xfe", b"../", b"9" * 5000, b"%00"]
VALUES = [
    *(None, True, 0, -1, 1.5, 1e999, 10**30, "", " ", "x" * 5000, "\0", ".", "..", "/", "~", "(", "[", "{", "{{", "**"),
    *("file://", "file://.", "file://\0", "file://a.py", "SKILL.md", "contains", "json", "assert-set", "code", "qwen"),
    *([], [[]], [None], [1, "a"], [{}], {}, {"a": {}}, {"type": []}, {"$ref": "#"}, {"path": 1}, {"self": 1}),
]


def damaged_bytes(data, chance):
    if chance.random() < 0.1:
        return chance.randbytes(chance.randrange(40))
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(data) + 1)
        piece = chance.choice([*PIECES, b"", data[at - 20 : at]])
        data = data[:at] + piece + data[at + chance.choice([0, 1, 1, 30]) :]
    return data


def damaged_shape(data, chance):
    """Well-formed, so that it gets past the parser, but with other values or keys in some places."""
    holder = [yaml.safe_load(data)]
    slots, keys = [], []

    def walk(value):
        for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
            slots.append((value, key))
            keys.extend([key] if isinstance(key, str) else [])
            walk(value[key])

    walk(holder)
    for parent, key in chance.sample(slots, chance.randint(1, 3)):
        value = json.loads(json.dumps(chance.choice([*VALUES, parent[key]])))
        parent[chance.choice([key, key, *chance.sample(keys, 1)]) if isinstance(parent, dict) else key] = value
    return json.dumps(holder[0]).encode()


@pytest.mark.parametrize("name", TARGETS)
def test_any_bytes_give_a_suite_or_a_clear_error(folder, name):
    for path, content in {"a.py": "pass", **TARGETS[name]}.items():
        folder.write(path, content)
    assert not folder.problems().errors
    sound, chance, refused = (folder.path / name).read_bytes(), random.Random(name), 0
    for number in range(ROUNDS):
        damage = damaged_shape if number % 3 and name.endswith((".json", ".yaml")) else damaged_bytes
        folder.write(name, damage(sound, chance))
        assert find_suites([folder.path], REGISTRY.readers) == [folder.path]
        suite, problems = inspect_suite(folder.path, REGISTRY)
        list(item_advice(suite))
        list(skill_advice(suite.skill_path, suite.skill))
        refused += bool(problems.errors)
        for error in problems.errors:
            # Every message names a place, and gives the fix in a sentence of its own or says what is needed.
            assert error.startswith(str(folder.path)), error
            assert re.search(r"\. [A-Z]|; |needs|must be", error), error
        for one in () if problems.errors else items_of(suite):
            assert one.fingerprint
            for check in (check for check in one.checks if check.type in ANSWER_CHECKS and not check.skip):
                assert ANSWER_CHECKS[check.type].describe(check)
                ANSWER_CHECKS[check.type].test(check, Rollout('{"id": "KB", "x_n": 3}'))
    assert refused
