"""Files as people save them give the clean file's items, or a message that names the cause."""

import csv
import io
import json
import zipfile
from datetime import date

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from pytest_skillopt.core import limits
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.suites.files import read_rows
from tests.support.suites import checks_of

CLEAN = [("1", "Café, s’il vous plaît?", "1.10", "train"), ("2", "Two\nlines", "no", "val"), ("007", "Q", "5", "test")]
HEADER = ("id", "prompt", "contains", "split")
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in CLEAN]


def table(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return text.getvalue()


def workbook(formats=(), **sheets):
    book = Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    for cell, number_format in formats:
        sheet[cell].number_format = number_format
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def seen(suite):
    return [(i.id, i.prompt, i.checks[0].value, split) for split, items in suite.splits.items() for i in items]


CSV = table([HEADER, *CLEAN])
YAML = """\
- {ID: 1, Prompt: "Café, s’il vous plaît?", Split: Training, Checks: [{Type: CONTAINS, Value: 1.10}]}
- id: 2
  question: |-
    Two
    lines
  split: dev
  checks:
    - contains: no
- {id: 007, prompt: Q, split: test, checks: ["contains: 5"]}
"""
SAVED = {
    "json": ("json", json.dumps(RECORDS)),
    "json under a key": ("json", json.dumps({"name": "x", "items": RECORDS})),
    "json by id": ("json", json.dumps({r["id"]: {k: r[k] for k in HEADER[1:]} for r in RECORDS})),
    "json by split": ("json", json.dumps({r["split"]: [{k: r[k] for k in HEADER[:3]}] for r in RECORDS})),
    "json numbers": ("json", json.dumps(RECORDS).replace('"1.10"', "1.10").replace('"5"', "5").replace('"1"', "1")),
    "json commas and comments": ("json", "// cases\n" + json.dumps(RECORDS).replace("}", ", /* ok */}")[:-1] + ",]"),
    "json in a fence": ("json", f"```json\n{json.dumps(RECORDS)}\n```\n"),
    "ids with a point": ("csv", CSV.replace("\n2,", "\n2.0,")),
    "json lines named json": ("json", "\n".join(map(json.dumps, RECORDS))),
    "jsonl with blank lines": ("jsonl", "\r\n\r\n".join(map(json.dumps, RECORDS))),
    "yaml": ("yaml", YAML),
    "yaml documents": ("yml", yaml.safe_dump_all(RECORDS)),
    "csv": ("csv", CSV),
    "bom": ("csv", CSV.encode("utf-8-sig")),
    "utf-16": ("csv", CSV.encode("utf-16")),
    "utf-16 with no mark": ("yaml", YAML.encode("utf-16-be")),
    "windows-1252": ("csv", CSV.encode("cp1252")),
    "crlf": ("csv", CSV.replace("\n", "\r\n")),
    "semicolons": ("csv", table([HEADER, *CLEAN], ";")),
    "excel's sep line": ("csv", "sep=|\n" + table([HEADER, *CLEAN], "|")),
    "title and blank rows": ("csv", table([["Cases, March", "", "", ""], [], HEADER, [""] * 4, *CLEAN, []], ";")),
    "header in capitals": (
        "CSV",
        table([[f" {name.upper()} " for name in HEADER], *CLEAN]).replace("val", "Validation"),
    ),
    "tsv": ("tsv", table([HEADER, *CLEAN], "\t")),
    "xlsx": ("xlsx", workbook(Notes=[["Read me"]], Cases=[["Title"], [], HEADER, *CLEAN])),
    "xlsx by sheet": ("xlsx", workbook(**{row[3].title(): [HEADER[:3], row[:3]] for row in CLEAN})),
    "xlsx numbers": (
        "xlsx",
        workbook(
            [("C2", "0.00"), ("A4", "000")],
            S=[HEADER, (1, CLEAN[0][1], 1.1, "train"), CLEAN[1], (7, "Q", 5.0, "test")],
        ),
    ),
}


@pytest.mark.parametrize("name", SAVED)
def test_each_way_of_saving_gives_the_same_items(folder, name):
    suffix, content = SAVED[name]
    folder.write(f"items.{suffix}", content)
    assert seen(folder.load()) == CLEAN


texts = st.text(st.characters(exclude_categories=("Cc", "Cs", "Cn", "Cf")) | st.sampled_from('\n",;|\t'), max_size=20)
cells = texts.map(lambda text: f"<{text}>")
WRITERS = {
    "json": lambda rows: json.dumps([dict(zip(HEADER, row, strict=True)) for row in rows]),
    "jsonl": lambda rows: "\n".join(
        json.dumps(dict(zip(HEADER, row, strict=True)), ensure_ascii=False) for row in rows
    ),
    "yaml": lambda rows: yaml.safe_dump([dict(zip(HEADER, row, strict=True)) for row in rows]),
    "csv": lambda rows: table([HEADER, *rows]),
    "tsv": lambda rows: table([HEADER, *rows], "\t"),
    "xlsx": lambda rows: workbook(S=[HEADER, *rows]),
}


@pytest.mark.parametrize("suffix", WRITERS)
@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(pairs=st.lists(st.tuples(cells, cells), min_size=1, max_size=4))
def test_any_text_comes_back_as_it_was_written(folder, suffix, pairs):
    if suffix in ("csv", "tsv", "xlsx"):  # There, these make a list of a contains cell.
        pairs = [(prompt, needle.replace("|", "/").replace("\n", "/")) for prompt, needle in pairs]
    rows = [(str(number), *pair, "test") for number, pair in enumerate(pairs)]
    folder.write(f"items.{suffix}", WRITERS[suffix](rows))
    assert seen(folder.load()) == rows


@pytest.mark.parametrize(
    ("name", "content", "lines"),
    [
        ("a.json", '[\n{"a": {"b": "}{"}},\n\n  {"a":\n2}]', [2, 4]),
        ("a.jsonl", '{"a": 1}\n\n{"a": 2}', [1, 3]),
        ("a.yaml", "# note\n- a: 1\n  b: 2\n- a: 2", [2, 4]),
        ("a.csv", 'Title\n\na,b\n"x\ny",1\n\nz,2', [4, 7]),
        ("a.xlsx", workbook(S=[["Title"], ["a", "b"], [1, 2], [], [3, date(2024, 2, 1)]]), [3, 5]),
    ],
    ids=lambda value: value if isinstance(value, str) and value.startswith("a.") else "",
)
def test_rows_know_their_lines(folder, name, content, lines):
    assert [place.line for _, place in read_rows(folder.write(name, content))] == lines


def test_yaml_merges_and_typed_values_inside_a_schema(folder):
    folder.write(
        "items.yaml",
        "shared: &shared {context: Shop, prompt: old}\nitems:\n- <<: *shared\n  prompt: new\n"
        "  json_schema: {maximum: 1.50, additionalProperties: False, enum: [no]}\n",
    )
    (one,) = folder.items()
    assert one.message == "Shop\n\nnew"
    assert checks_of(one) == [("json_schema", {"maximum": 1.5, "additionalProperties": False, "enum": ["no"]}, {})]


def test_columns_that_are_checks(folder):
    folder.write(
        "items.csv",
        "prompt,contains,contains,Regex 2,max words,contains any,checks,topic\n"
        'Hi,a,b,^x,9,p|q,"not_contains: z\njson",billing\n',
    )
    (one,) = folder.items()
    assert checks_of(one) == [
        ("not_contains", "z", {}),
        ("json", None, {}),
        ("contains", "a", {}),
        ("contains", "b", {}),
        ("regex", "^x", {}),
        ("length", None, {"max": "9", "unit": "words"}),
        ("contains_any", ["p", "q"], {}),
    ]
    assert one.extra == {"topic": "billing"}


def test_a_misspelt_column_is_not_dropped_silently(folder):
    folder.write("items.csv", "prompt,contains,not_contians,category\nHi,a,b,c")
    misspelt, unused = folder.load().warnings
    assert misspelt.endswith("items.csv:2: the key 'not_contians' is not read. Did you mean 'not_contains'?")
    assert unused.endswith("items.csv:2: keys that have no effect here: category.")


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
REFUSED = {
    "broken json": ("json", '[\n{"id": 1\n"prompt": 2}]', "items.json:3: invalid JSON"),
    "single quotes": ("json", "[{'id': 1}]", "Use double quotes"),
    "a key twice": ("json", '[\n{"prompt": "a", "prompt": "b"}]', "items.json:2: the key 'prompt' is written twice"),
    "half a character": ("json", '[{"prompt": "\\ud83d"}]', "half of a character"),
    "deep json": ("json", "[" * 100_000, "deeper than the limit of 64"),
    "deep yaml": ("yaml", "[" * 100_000, "deeper than the limit of 64"),
    "aliases": ("yaml", BOMB, "aliases expand beyond the limit"),
    "an alias of itself": ("yaml", "&a [*a]", "no anchor before it"),
    "a tag": ("yaml", "- !!python/name:os.getcwd ''", "is not plain data"),
    "tabs": ("yaml", "- id: 1\n\tprompt: x", "items.yaml:2: invalid YAML"),
    "a stray comma": ("csv", "prompt,contains\nHello, you,x", "items.csv:2: the row has 3 cells"),
    "an open quote": ("csv", 'prompt,contains\na,b\n"Hello,x\nc,d', "items.csv:3: cannot read the row"),
    "an ambiguous number": ("csv", 'prompt,number\nSum?,"1,234"', "1,234, which reads two ways"),
    "an unknown split": ("csv", "prompt,contains,split\na,b,later", "its split is 'later'"),
    "no workbook": ("xlsx", b"PK nothing", "not a readable workbook"),
    "an unsaved formula": ("xlsx", workbook(S=[HEADER, (1, "=A1", "x", "test")]), "B2 is a formula with no saved"),
    "a cell's error": ("xlsx", workbook(S=[HEADER, (1, "Q", "#N/A", "test")]), "C2 is the error #N/A"),
    "empty": ("json", "", "has no items"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_read_is_refused_with_its_cause(folder, name):
    suffix, content, message = REFUSED[name]
    folder.write(f"items.{suffix}", content)
    assert message in folder.error()


def test_limits_on_size_and_count(folder, monkeypatch):
    with folder.write("items.json", "").open("wb") as sparse:
        sparse.truncate(limits.FILE_BYTES + 1)
    assert "over the limit of 64 MB" in folder.error()

    monkeypatch.setattr(limits, "ITEMS", 5)
    for suffix, write in WRITERS.items():
        assert len(read_rows(folder.write(f"a.{suffix}", write([CLEAN[0]] * 5)))) == 5
        with pytest.raises(InputError, match="over the limit of 5 items"):
            read_rows(folder.write(f"a.{suffix}", write([CLEAN[0]] * 6)))

    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", bytes(2 * limits.MEGABYTE))
    monkeypatch.setattr(limits, "UNPACKED_BYTES", limits.MEGABYTE)
    with pytest.raises(InputError, match="unpacks to over the limit"):
        read_rows(folder.write("big.xlsx", packed.getvalue()))
