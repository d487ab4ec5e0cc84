"""Each benchmark's own layout, and tables through a column mapping."""

import json
import shutil

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pytest_skillopt import InputError
from pytest_skillopt.envs.questions import CONTEXT_CHARS
from pytest_skillopt.suites.loading import load_suite
from tests.support.acting import REGISTRY
from tests.support.environments import BENCHMARKS, SAMPLES
from tests.support.project import SHARED


@pytest.fixture
def read(tmp_path):
    """Writes the files and the `env` section, and gives the suite."""

    def written(files, **env):
        for name, content in {"skillopt.yaml": yaml.safe_dump({"env": env}), **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        if env.get("name", "table") == "table":
            (tmp_path / "SKILL.md").write_text("Answer.\n")
        return load_suite(tmp_path, REGISTRY)

    return written


def items(suite):
    return [item for split in suite.splits.values() for item in split]


def accepted(suite):
    return sorted(item.checks[0].value for item in items(suite))


@pytest.mark.parametrize("name", BENCHMARKS)
def test_absent_data_says_where_to_get_it_and_where_to_put_it(read, name):
    for env in ({}, {"split_dir": "data/splits"}):
        with pytest.raises(InputError, match=r"(https://|alfworld-download).*env\.(split_dir|data_path)"):
            read({}, name=name, **env)


@pytest.mark.parametrize(
    ("name", "gone"),
    [("docvqa", "images"), ("officeqa", "docs"), ("spreadsheetbench", "spreadsheet"), ("alfworld", "games")],
)
def test_absent_files_are_one_error_for_all_rows(tmp_path, name, gone):
    shutil.copytree(SAMPLES / name, tmp_path / name, ignore=lambda *_: [gone])
    with pytest.raises(InputError, match=r"is missing, as are those of \d more rows\. (Get|Run)") as error:
        load_suite(tmp_path / name, REGISTRY)
    assert str(error.value).count("is missing") == 1


def test_a_row_cannot_name_a_file_outside_the_project(read, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "notes.txt"
    outside.write_text("private")
    with pytest.raises(InputError, match="outside the project"):
        read({"items.json": [{"question": "?", "answer": "1", "source_files": str(outside)}]}, name="officeqa")


def test_alfworld_games_are_found_under_alfworld_data(read, monkeypatch, tmp_path_factory):
    data = tmp_path_factory.mktemp("alfworld")
    game = {"pddl_domain": "(domain)", "pddl_problem": "(problem)", "grammar": '"rhs": "Your task is to: cool a mug."'}
    (data / "game.tw-pddl").write_text(json.dumps(game))
    monkeypatch.setenv("ALFWORLD_DATA", str(data))
    (item,) = items(read({"test/items.json": [{"id": "test:0", "gamefile": "game.tw-pddl"}]}, name="alfworld"))
    assert (item.id, item.prompt) == ("test:0", "cool a mug.")


def test_the_suites_own_skill_beats_the_starting_skill(read):
    rows = {"items.json": [{"question": "?", "context": "c", "answers": ["a"]}]}
    assert "snippets" in read(rows, name="searchqa").skill.body
    assert read({**rows, "SKILL.md": "Mine.\n"}, name="searchqa").skill.body == "Mine.\n"


def test_a_long_context_ends_with_a_whole_snippet(read):
    snippet = "[DOC] " + "word " * 399 + "end "
    (item,) = items(
        read({"items.json": [{"question": "?", "context": snippet * 9, "answers": ["a"]}]}, name="searchqa")
    )
    assert item.context.count("[DOC]") == item.context.count(" end") == CONTEXT_CHARS // len(snippet)


def test_a_list_of_ids_picks_each_splits_rows(read):
    rows = [{"key": key, "question": f"{key}?", "context": "c", "answers": ["a"]} for key in "abcd"]
    files = {"all.json": rows, "ids/train/items.json": [{"id": "c"}], "ids/test/items.json": [{"id": "a"}]}
    suite = read(files, name="searchqa", data_path="all.json", split_dir="ids")
    assert [[item.prompt for item in split] for split in suite.splits.values()] == [["c?"], [], ["a?"]]
    with pytest.raises(InputError, match=r"items.json:1: no row of all.json has the id 'z'"):
        read({"ids/test/items.json": [{"id": "z"}]}, name="searchqa", data_path="all.json", split_dir="ids")


def test_choices_are_shuffled_by_the_seed_and_the_answer_follows():
    def answers(*overrides):
        found = items(load_suite(SAMPLES / "livemathematicianbench", REGISTRY, overrides))
        letters = [item.checks[0].value[0] for item in found]
        return letters, [
            item.prompt.partition(f"\n{x}. ")[2].split("\n")[0] for item, x in zip(found, letters, strict=True)
        ]

    (plain, right), shuffled, other = answers("env.shuffle_choices=false"), answers(), answers("env.split_seed=1")
    assert set(plain) == {"A"}
    assert right[0] == "G is cyclic."
    assert shuffled == answers()
    assert plain != shuffled[0] != other[0]
    assert shuffled[1] == other[1] == right


def test_the_target_is_never_given_an_answer_workbook():
    item = load_suite(SAMPLES / "spreadsheetbench", REGISTRY).splits["train"][0]
    assert list(item.files.values()) == [(SAMPLES / "spreadsheetbench/spreadsheet/101/1_101_init.xlsx").read_bytes()]
    assert len(item.checks) == 2


def test_columns_are_mapped_in_any_case_and_through_templates(read):
    table = "Text;Team;Why\nMy card is lost;cards;It names a card\nFees?;billing;\nFees?;billing;\n"
    columns = {"prompt": 'Route "{text}" as {"team": 1}', "answer": "team", "notes": "why"}
    suite = read({"t.csv": table}, data_path="t.csv", columns=columns, answer_extractor="label")
    fees, card = sorted(items(suite), key=lambda item: item.prompt)
    assert (card.prompt, card.notes) == ('Route "My card is lost" as {"team": 1}', "It names a card")
    assert (fees.checks[0].value, list(fees.checks[0].options["choices"])) == (["billing"], ["billing", "cards"])
    assert "t.csv:4: the row repeats" in " ".join(suite.warnings)


@pytest.mark.parametrize(
    ("answer", "extractor", "expected"),
    [
        ("9 * 2 = 18\n#### 1,018", "last_number", ["1018"]),
        ("(B)", "choice", ["B"]),
        ("['1,000', 'a thousand']", "", ["1,000", "a thousand"]),
        ("""['tin' "o'clock"\n 'a \\'b\\'']""", "", ["tin", "o'clock", "a 'b'"]),
        ("[0, 1]", "", ["[0, 1]"]),
        ({"text": ["Oska"], "answer_start": [3]}, "", ["Oska"]),
        (0, "", ["0"]),
        (False, "", ["false"]),
    ],
)
def test_answers_as_datasets_write_them(read, answer, extractor, expected):
    rows = {"items.json": [{"question": "?", "answer": answer}]}
    assert accepted(read(rows, name="table", answer_extractor=extractor)) == [expected]


@pytest.mark.parametrize(
    ("choices", "answer"),
    [
        (["tin", "gold"], "B"),
        (["tin", "gold"], "Gold"),
        ("tin\ngold", "(b)"),
        ({"1": "tin", "2": "gold"}, 2),
        ({"text": ["tin", "gold"], "label": ["A", "B"]}, "B"),
    ],
)
def test_multiple_choice(read, choices, answer):
    rows = {"items.json": [{"question": "Which?", "options": choices, "answer": answer}]}
    (item,) = items(read(rows, columns={"choices": "options"}))
    assert (item.prompt, item.checks[0].value) == ("Which?\n\nA. tin\nB. gold", ["B"])


@pytest.mark.parametrize(
    ("choices", "answer", "message"),
    [
        (["3", "0", "1"], 0, "may be an index, which from 0 is choice A, or the text of choice B"),
        (["tin", "gold"], 1, "may be an index, which from 0 is choice B. Indexes are not read"),
        (["B", "A", "O"], "B", "the label of one choice and the text of choice A"),
    ],
)
def test_an_answer_that_could_mean_another_choice_is_refused(read, choices, answer, message):
    rows = {"items.json": [{"question": "Which?", "choices": choices, "answer": answer}]}
    with pytest.raises(InputError, match=message):
        read(rows, columns={"choices": "choices"})


@pytest.mark.parametrize(
    ("columns", "warned"), [({}, True), ({"choices": "choices"}, False), ({"prompt": "{question} {choices}"}, False)]
)
def test_a_choices_column_that_is_not_sent_gets_a_warning(read, columns, warned):
    rows = {"items.json": [{"question": "Which?", "Choices": ["B", "A"], "answer": "(B)"}]}
    suite = read(rows, name="table", columns=columns)
    assert any("set env.columns.choices to Choices" in warning for warning in suite.warnings) == warned


def test_rows_of_a_group_share_a_split(read):
    rows = [{"question": f"Q{n}", "answer": "a", "context": f"passage {n % 12}"} for n in range(60)]
    suite = read({"items.json": rows}, columns={"group": "context"})
    passages = [{item.context for item in split} for split in suite.splits.values()]
    assert all(passages)
    assert (sum(map(len, passages)), len(items(suite))) == (12, 60)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"columns": {"prompt": "questoin"}}, "names the column 'questoin'.*Did you mean 'question'"),
        ({"columns": {"prompt": "Q: {questoin}"}}, "names the column 'questoin'"),
        ({"columns": {"anwser": "gold"}}, "no field 'anwser'. Did you mean 'answer'"),
        ({"columns": {"answer": "gold"}}, r"t.csv:3: the row has no answer, only question"),
        ({"columns": {"answer": "question"}, "answer_extractor": "last_numbr"}, "Did you mean 'last_number'"),
        ({"columns": {"answer": "question"}, "answer_extractor": "last_number"}, "t.csv:2: .* finds nothing"),
        ({"name": "serchqa"}, "Did you mean 'searchqa'"),
    ],
)
def test_a_bad_mapping_names_the_place_and_the_fix(read, env, message):
    with pytest.raises(InputError, match=message):
        read({"t.csv": "question,gold\nWho?,Ada\nWhy?,\n"}, data_path="t.csv", **env)


KEYS = "id question answer answers context choices correct_choice mcq label text image_path source_files gamefile"
KEYS += " instruction answer_position spreadsheet_path split"
CELLS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5) | st.sampled_from(["A", "A1", "items.json", "."]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=3),
    max_leaves=4,
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from([*BENCHMARKS, "table"]), st.fixed_dictionaries(dict.fromkeys(KEYS.split()[:-1], CELLS)))
def test_any_row_gives_an_item_or_a_clear_error(read, name, row):
    try:
        assert items(read({"items.json": [row]}, name=name))
    except InputError as error:
        assert "items.json" in str(error)


@pytest.mark.skipif(not SHARED.is_dir(), reason="the public datasets are absent")
@pytest.mark.parametrize(
    ("file", "env", "count"),
    [
        ("banking10.csv", {"columns": {"prompt": "text", "answer": "category"}, "answer_extractor": "label"}, 400),
        ("gsm8k.jsonl", {"name": "table", "answer_extractor": "last_number"}, 400),
        ("bbh/date_understanding.json", {"name": "table", "answer_extractor": "choice"}, 250),
        ("xquad-en.jsonl", {"name": "searchqa", "columns": {"group": "title"}}, 317),
    ],
)
def test_public_tables_need_no_code(read, file, env, count):
    suite = read({file: (SHARED / "datasets" / file).read_text()}, data_path=file, **env)
    assert len(items(suite)) + sum("repeats" in warning for warning in suite.warnings) == count


def test_a_folder_where_a_file_belongs_is_named_with_its_row(read):
    with pytest.raises(InputError, match=r"items\.json:\d.*'\.' is not a file"):
        read({"items.json": [{"gamefile": "."}]}, name="alfworld")
