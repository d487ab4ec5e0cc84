import re
from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_skillopt.skills.document import parse_skill
from pytest_skillopt.skills.parts import parts_of, without

SECTIONS = """---
name: desk
---
Be brief.

# Desk

## Refunds
Say REF-1.

```sh
# not a heading
```

Shipping
--------
> ## nor this

### Abroad
Say INT-2.

## Always answer in French
"""


def outline(skill):
    return [(part.title, part.lines) for part in parts_of(skill)]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_parts_have_their_lines_in_the_file(newline, mark):
    assert outline(parse_skill(mark + SECTIONS.replace("\n", newline))) == [
        ("Be brief.", (4, 4)),
        ("Say REF-1.", (9, 9)),
        ("```sh # not a heading ```", (11, 13)),
        ("## nor this", (17, 17)),
        ("Abroad", (19, 20)),
        ("Always answer in French", (22, 22)),
    ]


@pytest.mark.parametrize("title", ["", "# Desk"])
def test_a_skill_is_cut_into_paragraphs_and_list_items(title):
    text = f"{title}\nYou answer\nquestions.\n\n- one\n  - inner\n\n- two\n\n<!-- note -->\n\n> - quoted\n\n1. three"
    assert outline(parse_skill(text)) == [
        ("You answer questions.", (2, 3)),
        ("one", (5, 5)),
        ("inner", (6, 6)),
        ("two", (8, 8)),
        ("quoted", (12, 12)),
        ("three", (14, 14)),
    ]


TAGGED = """<rules>
    - One.
    - Two.
</rules>
<hours note="a">
Nine to five.
</hours>
<principles>

## Repairs
Five days.
</principles>
Be kind.
Be brief. Use
plain words.

| Item | Fee |
|---|---|
| Bell | 2 |
| Lamp | 3 |

```xml
<a>
</a>
```
"""


def test_tags_frame_rules_as_headings_do_and_lines_and_rows_are_rules():
    skill = parse_skill(TAGGED)
    assert outline(skill) == [
        ("One.", (2, 2)),
        ("Two.", (3, 3)),
        ("<hours>", (5, 7)),
        ("Repairs", (10, 11)),
        ("Be kind.", (13, 13)),
        ("Be brief. Use plain words.", (14, 15)),
        ("| Bell | 2 |", (19, 19)),
        ("| Lamp | 3 |", (20, 20)),
        ("```xml <a> </a> ```", (22, 25)),
    ]
    frames = "<rules> </rules> <principles> </principles> | Item | Fee | |---|---|"
    assert without(skill, parts_of(skill)).body.split() == frames.split()


def test_sentences_are_taken_out_of_their_line():
    skill = parse_skill("- Ask Dr. Lee, e.g. On Monday. Pay $2.50! Smile.\n- Question: Name it.\n  Answer: Bell\n")
    ask, pay, smile, example = parts_of(skill, by_sentence=True)
    assert without(skill, [ask, example]).body == "- Pay $2.50! Smile.\n"
    assert without(skill, [pay, smile, example]).body == "- Ask Dr. Lee, e.g. On Monday.\n"
    assert without(skill, [ask, pay, smile]).body == "- Question: Name it.\n  Answer: Bell\n"


def test_linked_files_are_cut_too_and_keep_their_encoding():
    files = {
        "references/codes.md": "# Old\r\ncafé\r\n\r\n# New\r\nthé\r\n".encode("utf-16"),
        "references/table.csv": b"# a,b\n\n1,2\n",
        "scripts/run.py": b"# comment\n",
    }
    skill = replace(parse_skill("See references/codes.md.\n"), files=files)
    _, old, new, whole = parts_of(skill)
    assert [(part.file, part.lines) for part in (new, whole)] == [
        ("references/codes.md", (4, 5)),
        ("references/table.csv", (1, 3)),
    ]
    shorter = without(skill, [old])
    assert shorter.files == {**files, "references/codes.md": "# New\r\nthé\r\n".encode("utf-16")}
    assert shorter.body == skill.body


def test_a_part_goes_with_one_blank_line():
    skill = parse_skill("a\n\nb\n\n- c\n- d\n\ne\n")
    a, b, c, d, e = parts_of(skill)
    assert without(skill, [b, c]).body == "a\n\n- d\n\ne\n"
    assert without(skill, [a, d, e]).body == "b\n\n- c\n"


LINES = [
    "# a",
    "## b",
    "",
    "text",
    "- item",
    "  more",
    "```",
    "---",
    "> q",
    "| a |",
    "|---|",
    "\x0c",
    "x\u2028y",
    "z\r",
    "One. Two.",
    "1. Three!",
    "<a>",
    "</a>",
    "<!-- b. C -->",
]


@given(st.lists(st.sampled_from(LINES), max_size=14), st.booleans(), st.data())
def test_taking_parts_away_removes_their_words_and_no_others(lines, by_sentence, data):
    skill = parse_skill("\n".join(lines))
    parts = parts_of(skill, by_sentence=by_sentence)
    assert all(first.span[1] <= second.span[0] for first, second in pairwise(parts))
    gone = [part for part in parts if data.draw(st.booleans())]
    left = without(skill, gone)
    assert left.frontmatter == skill.frontmatter
    words = re.findall(r"[a-zA-Z]+", " ".join([left.body, *(part.text for part in gone)]))
    assert sorted(words) == sorted(re.findall(r"[a-zA-Z]+", skill.body))
