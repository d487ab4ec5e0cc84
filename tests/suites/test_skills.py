import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_skillopt.skills import references
from pytest_skillopt.skills.document import parse_skill, read_skill, skill_name, system_prompt
from pytest_skillopt.suites.skill_advice import skill_advice
from tests.support import hidden_rules
from tests.support.in_process import train
from tests.support.suites import SKILL, item


@given(
    st.lists(st.sampled_from(["---", "...", "+++", "\n", "\r\n", "\r", "\ufeff", " ", "name: é", "字"])).map("".join)
)
def test_any_text_is_written_back_unchanged(text):
    assert parse_skill(text).text == text


@pytest.mark.parametrize(
    ("top", "newline", "encoding"),
    [
        ("---\nname: [unclosed\n---\n", "\r\n", "utf-8"),
        ("\ufeff---\nname: 技能 # note\n...\n", "\r\n", "utf-16-le"),
        ("\n---\nname: café\n---\n", "\r", "cp1252"),
        ("", "\r\n", "utf-8"),
    ],
)
def test_frontmatter_line_endings_and_encoding_survive_training(folder, top, newline, encoding):
    for split, items in hidden_rules.splits().items():
        folder.write(f"{split}/items.json", items)
    folder.write("SKILL.md", (top + "Answer customers.\n").replace("\n", newline).encode(encoding))
    trained = train(folder.path, hidden_rules.HiddenRules().reply)
    best = (trained.folder.path / "best_skill.md").read_bytes().decode(encoding)
    assert best.startswith((top + "Answer customers.\n").replace("\n", newline))
    assert "KB-11" in best
    assert not set(best.replace(newline, "")) & {"\r", "\n"}
    assert not any("name:" in request.system for role, request in trained.calls if role == "target")


def test_a_skill_that_is_only_frontmatter_can_be_given_a_body(folder):
    skill = read_skill(folder.write("SKILL.md", "---\r\nname: a\r\n---"))
    assert skill.with_body("Be brief.\n").text == "---\r\nname: a\r\n---\r\nBe brief.\r\n"


def test_the_name_is_found_in_invalid_yaml():
    assert skill_name(parse_skill("---\r\nx: @\r\nname: 'desk' # note\r\n---\r\n")) == "desk"


def test_references_reach_a_chat_target_and_the_suite_never_does(folder, tmp_path, monkeypatch):
    links = "See [a](guide%20one.md#top), [b](evals/key.md), [c](cases.yaml), [e](baseline.json)."
    folder.write("SKILL.md", links)
    folder.write("cases.yaml", [item("a")])
    for name in ("guide one.md", "references/deep/prices.csv", "scripts/run.sh", "evals/key.md", "other.md"):
        folder.write(name, name.upper())
    folder.write("references/logo.png", b"\x89PNG\0")
    folder.write("references/.env", "A=1")
    folder.write("baseline.json", "{}")
    skill = folder.load("env.data_path=cases.yaml").skill
    assert set(skill.files) == {
        "guide one.md",
        "other.md",
        "references/deep/prices.csv",
        "references/logo.png",
        "scripts/run.sh",
    }
    assert system_prompt(skill) == (
        f'{links}\n\n<file path="guide one.md">\nGUIDE ONE.MD\n</file>\n\n'
        '<file path="references/deep/prices.csv">\nREFERENCES/DEEP/PRICES.CSV\n</file>'
    )
    assert system_prompt(folder.load("env.data_path=cases.yaml", "env.references=false").skill) == links
    monkeypatch.setattr(references, "MOST_SHOWN", 20)
    assert "leaves out references/deep/prices.csv" in folder.load("env.data_path=cases.yaml").warnings[-1]


@pytest.mark.parametrize(
    ("text", "warnings"),
    [
        (SKILL + "```\n[a](gone.md)\n```\n`[b](gone.md)` [c](https://example.invalid/a.md) [d](#top)", []),
        (SKILL + "[a](gone.md) and `references/lost.md`.", ["6: broken link: gone.md", "6: broken link: references/"]),
        ("Just text", ["1: no YAML frontmatter"]),
        ("---\nname: desk\ndescription: Use: when\n---\n", ["3: invalid YAML"]),
        (
            "---\nname: My_Desk\nversion: 1\n---\n",
            ["1: the frontmatter has no description", "2: the name", "3: the key"],
        ),
        (f"---\nname: other\ndescription: {'x' * 1025}\n---\n", ["2: the name 'other' is not", "3: description has"]),
    ],
)
def test_a_skill_outside_the_spec_is_warned_of_by_line(folder, text, warnings):
    path = folder.write("SKILL.md", text)
    found = [warning.removeprefix(f"{path}:") for warning in skill_advice(path, read_skill(path))]
    assert len(found) == len(warnings)
    assert all(map(str.startswith, found, warnings)), found
