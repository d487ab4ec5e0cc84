"""Prompts that are not skills: strings in Python, YAML and JSON, instruction files, and an item's vars."""

import ast
import json
import textwrap

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.types import Edit, Item, Skill, SkillKind
from pytest_skillopt.skills.document import read_skill, system_prompt
from pytest_skillopt.skills.embedded import read_prompt, with_prompt
from pytest_skillopt.skills.guards import Guards
from pytest_skillopt.skills.variables import with_vars
from tests.support import in_process
from tests.support.suites import item, project_with_a_skill

#: The path, the file, and the file once "Two" has become "Two.\nMore".
REWRITES = [
    ("a.py::P", 'é = "ü"; P: str = "One. Two"  # x\n', 'é = "ü"; P: str = "One. Two.\\nMore"  # x\n'),
    ("a.py::P", "P = '''\\\nCaf\\u00e9.\nTwo\n'''\n", "P = '''\\\nCaf\\u00e9.\nTwo.\nMore\n'''\n"),
    (
        "a.py::Bot.P",
        "class Bot:\n    P = (\n        'One. '  # It's kept.\n        \"Two\"\n    )\n",
        'class Bot:\n    P = (\n        \'One. \'  # It\'s kept.\n        "Two.\\n"\n        "More"\n    )\n',
    ),
    (
        "a.py::P.a",
        'P = {"a": textwrap.dedent(r"""\n    One \\d.\n    Two\n    """).strip()}\n',
        'P = {"a": textwrap.dedent(r"""\n    One \\d.\n    Two.\n    More\n    """).strip()}\n',
    ),
    (
        "a.yaml::a.p",
        "a:\n  p: &x |  # c\n      Two\n\n  q: *x\n",
        "a:\n  p: &x |  # c\n      Two.\n      More\n\n  q: *x\n",
    ),
    ("a.yaml::a[0].p", "a:\n- p: Two\n  q: 1\n", "a:\n- p: |-\n    Two.\n    More\n  q: 1\n"),
    ("a.yml::a.b", "x: 1\n---\na.b: 'Two'  # c\n", 'x: 1\n---\na.b: "Two.\\nMore"  # c\n'),
    ("a.yaml::p", "p: >\n  Two\nq: 1\n", "p: >\n  Two.\n\n  More\nq: 1\n"),
    (
        "a.json::a.1.p",
        '{\t"p": 1.10, // c\n"a": ["Two", {"p" : "Twoé"},]}',
        '{\t"p": 1.10, // c\n"a": ["Two", {"p" : "Two.\\nMoreé"},]}',
    ),
]


def saved(folder, name, text, encoding="utf-8"):
    (folder / name.partition("::")[0]).write_bytes(text.encode(encoding))
    return folder / name


@pytest.mark.parametrize(("name", "before", "after"), REWRITES)
def test_only_the_value_is_rewritten_however_the_file_is_saved(tmp_path, name, before, after):
    forms = [("utf-8", "\n"), ("utf-8-sig", "\r\n"), *[("utf-16", "\r\n")] * (".py" not in name)]
    for encoding, newline in forms:
        path = saved(tmp_path, name, before.replace("\n", newline), encoding)
        new = read_prompt(path).replace("Two", "Two.\nMore")
        assert with_prompt(path, new) == (after.replace("\n", newline).encode(encoding), new)


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*"a\n\n \t\r\\'\"#:{é😀\x1b\u2028", '"""', "One. ", "Two", "- ", "---"]), max_size=12))
def test_any_text_can_be_written_and_the_language_reads_it_back(tmp_path_factory, pieces):
    folder, new = tmp_path_factory.mktemp("prompt"), "".join(pieces) + "x\n" * (len(pieces) % 2)
    cases = [
        ("a.py::P", "P = {}\nQ = 1\n", ['"One. Two"', "r'''One.\nTwo'''", "('One. '\n  'Two' + \"\")"]),
        (
            "a.yaml::P",
            "P: {}\nQ: 1\n",
            ["One. Two", "|\n  One.\n  Two", "|+\n  One.\n", ">-\n  One.\n  Two\n", "'One'"],
        ),
        ("a.json::P", '{{"P": {}, "Q": 1}}', ['"One"']),
    ]
    for name, file, values in cases:
        for value in values:
            text = with_prompt(saved(folder, name, file.format(value)), new)[0].decode()
            if ".py" in name:
                exec(compile(ast.parse(text), name, "exec"), {}, read := {})
            else:
                read = json.loads(text) if ".json" in name else yaml.safe_load(text)
            assert read == {"P": new, "Q": 1}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.py::PROMT", "PROMPT = 'x'", "has no PROMT. Did you mean 'PROMPT'"),
        ("a.py::P", "P = f'{x}'", "f-string"),
        ("a.py::P", "P = load()", "never run"),
        ("a.py::P", "P = 'a'\nif x:\n    P += 'b'", "set in 2 places"),
        ("a.py::P", "P = 'a'\ndef", "line 2"),
        ("a.yaml::b", "a: &x hi\nb: *x", "alias"),
        ("a.yaml::a", "a: [hi]", "not text"),
        ("a.json::a", '{"a": "x"', "not valid JSON"),
        ("a.toml::a", "a = 'x'", "Python, YAML or JSON"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        read_skill(saved(tmp_path, name, text))


def test_an_instruction_file_comes_with_its_imports_alone(tmp_path):
    folder = project_with_a_skill(tmp_path)
    text = """\
        See docs/big.md, [more](docs/big.md) and scripts/. Write to a@docs/big.md. `@docs/big.md`
        ```
        @docs/big.md
        ```
        Follow @docs/style.md, @../top.md and @.env.
        """
    for name in ("docs/big.md", "docs/deep.md", "references/a.md", "scripts/run.sh", "../top.md", ".env"):
        folder.write(name, "Text")
    folder.write("docs/style.md", "@deep.md")
    skill = read_skill(folder.write("CLAUDE.md", textwrap.dedent(text)))
    assert list(skill.files) == ["../top.md", "docs/deep.md", "docs/style.md"]
    assert system_prompt(skill).count("<file ") == 3


@pytest.mark.parametrize(
    ("prompt", "filled"),
    [
        ("{{ shop }}, {{shop}}, {{ user.name }}, {{ other }}, {a: 1}", "{n}, {n}, Ada, {{ other }}, {a: 1}"),
        ('{shop} costs ${n:.2f}: {{"a": {other}}}', '{n} costs $5.00: {"a": {other}}'),
        ('{shop} {"a": {"b": 1}}', '{n} {"a": {"b": 1}}'),
        ("${shop} $n $none %(n)d", "{n} 5 $none 5"),
        ("{% if n > 1 %}{{ user.name | upper }}{% endif %}\n", "ADA\n"),
    ],
)
def test_vars_fill_each_usual_kind_of_template(prompt, filled):
    assert with_vars(Skill(prompt), {"shop": "{n}", "n": 5, "user": {"name": "Ada"}}).body == filled


def test_an_items_vars_fill_the_prompt_and_its_own_texts(tmp_path):
    folder = project_with_a_skill(tmp_path)
    folder.write("SKILL.md", "You work for {{ company }}, with {{ customer }}.")
    items = [item(name, "{{ customer }}", prompt="Is this {{ company }}?", vars={"customer": name}) for name in "xy"]
    folder.write("items.json", {"vars": {"company": "Tern"}, "items": items})
    ran = in_process.evaluate(folder.path, lambda role, system, user: system)
    sent = sorted((request.system, request.messages[-1]["content"]) for _, request in ran.calls)
    assert sent == [(f"You work for Tern, with {name}.", "Is this Tern?") for name in "xy"]
    assert (ran.exit_code, folder.load().warnings) == (0, ())

    folder.write("items.json", [*items, item("z", vars={"company": "Tern"}), item("drafted", written_by="m")])
    assert len(errors := folder.problems().errors) == 3
    assert "item 'z' has no value for the placeholder customer" in "".join(errors)


@pytest.mark.parametrize(
    ("prompt", "edit", "reason"),
    [
        ("Be $shop.", Edit("replace", "$shop", "Tern"), "removes the placeholder shop"),
        ("Be {shop}.", Edit("append", content='Reply {"ok": true}.'), "must be doubled"),
        ("Be {shop}.", Edit("append", content="Greet {name}."), "placeholder name"),
        ("Be {shop}.", Edit("append", content='Reply {{"ok": true}}.'), ""),
        ("Be {{ shop }}.", Edit("append", content="Greet {{ name }}."), "which nothing fills"),
        ("{% if a %}Be kind.{% endif %}", Edit("delete", "{% endif %}"), "tag"),
        ("Be %(shop)s.", Edit("append", content="Take 5% off."), "percent sign"),
    ],
)
def test_training_keeps_a_prompt_fit_to_be_filled(prompt, edit, reason):
    skill = Skill(prompt, kind=SkillKind.EMBEDDED)
    _, (report,) = Guards(skill, [Item("a", "", extra={"vars": {"shop": "Tern"}})], None).apply(skill, [edit])
    assert (report.applied, reason in report.reason) == (not reason, True)
