import json
import re

import pytest

from pytest_skillopt.cli.main import main
from pytest_skillopt.drafting.facts import facts_in
from pytest_skillopt.suites.files import read_rows
from tests.support import hidden_rules
from tests.support.at_once import at_once, read_only
from tests.support.project import SHARED, by_folder, write_suite
from tests.support.returns import SKILL
from tests.support.server import Raw

CITES = {"type": "contains", "value": "KB-12"}
PROMPTS = [
    "My parcel is lost",
    "Nothing came in the post today",
    "Where did the courier leave it?",
    "Tracking has been stuck for a week",
    "A neighbour may have taken the box",
    "Order 77 vanished, help",
]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "desk").mkdir()
    (tmp_path / "desk" / "SKILL.md").write_text(SKILL)
    monkeypatch.chdir(tmp_path / "desk")
    return tmp_path / "desk"


def draft(prompt, *checks, family=None):
    return {"family": family or prompt, "prompt": prompt, "good_answer": "See KB-12.", "checks": checks or [CITES]}


def grow(server, drafts, *arguments, items=20):
    """The optimizer always offers these drafts. The grader passes rubrics by their first word."""

    def respond(call):
        if "You write test items" in call.system:
            return json.dumps({"items": drafts})
        rubrics = re.findall(r"(Always|Never|Cites) \w+", call.user)
        cites = "See KB-12" in call.user
        passes = [word == "Always" or (word == "Cites" and cites) for word in rubrics]
        quote = "KB-12" if cites else "Thank you"
        verdicts = [{"rubric": n, "pass": one, "quote": quote, "reason": "so"} for n, one in enumerate(passes, 1)]
        return json.dumps({"verdicts": verdicts})

    server.respond = respond
    return main(["grow", "--optimizer=openai:writer", f"--items={items}", *arguments])


def grown(folder):
    return json.loads((folder / "grown.json").read_text())


def test_checks_that_cannot_fail_or_cannot_pass_are_dropped(folder, server, capsys):
    useless = [
        {"type": "contains", "value": "parcel"},
        {"type": "contains", "value": "the"},
        {"type": "regex", "value": ".*"},
        {"type": "regex", "value": r"\w+"},
        {"type": "regex", "value": "(open"},
        {"type": "not_contains", "value": "KB-12"},
        {"type": "contains", "value": "KB-99"},
        {"type": "grader", "value": "Never met"},
        {"type": "command", "value": "true"},
    ]
    polite, rubric = {"type": "not_contains", "value": "stupid"}, {"type": "grader", "value": "Cites something"}
    drafts = [
        draft(PROMPTS[0], CITES, CITES, polite, *useless),
        draft(PROMPTS[1], polite),
        draft(PROMPTS[2], {"type": "grader", "value": "Always met"}),
        draft(PROMPTS[3], rubric),
        draft("Should I read KB-12?"),
        {"prompt": "No checks"},
    ]
    assert grow(server, drafts, items=3) == 0
    assert {item["prompt"]: item["checks"] for item in grown(folder)} == {
        PROMPTS[0]: [CITES, polite],
        PROMPTS[3]: [rubric],
    }
    assert {item["written_by"] for item in grown(folder)} == {"openai:writer"}
    assert "nothing more that was new and sound" in capsys.readouterr().out


def test_duplicates_go_and_variations_share_a_split(folder, server):
    family = [draft(prompt, family="lost") for prompt in PROMPTS[:3]]
    # With nearly the same words, the checks tell a copy from a variation.
    see = {"type": "contains", "value": "See"}
    near = [draft(PROMPTS[3]), draft(PROMPTS[3] + " now"), draft(PROMPTS[3] + " already", see)]
    assert grow(server, [*family, draft("my parcel is LOST!", see), *near, draft(PROMPTS[4])]) == 0
    assert [item["prompt"] for item in grown(folder)][3:5] == [PROMPTS[3], PROMPTS[3] + " already"]
    assert [item["split"] for item in grown(folder)] == ["train"] * 3 + ["val"] * 2 + ["test"]


def test_only_train_items_reach_the_optimizer_yet_no_held_out_item_is_repeated(folder, server):
    splits = {
        split: [{"id": f"own-{split}", "prompt": prompt, "checks": [CITES]}]
        for split, prompt in zip(("train", "val", "test"), PROMPTS, strict=False)
    }
    write_suite(folder, splits, SKILL)
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    drafts = [
        *(draft(prompt, family=f"new-{n}") for n, prompt in enumerate(PROMPTS[:5])),
        draft(PROMPTS[5], family="own-train"),
    ]
    assert grow(server, drafts) == 0
    assert [(item["prompt"], item["split"]) for item in grown(folder)] == [
        (PROMPTS[3], "train"),
        (PROMPTS[4], "test"),
        (PROMPTS[5], "train"),
    ]
    shown = "".join(call.user for call in server.calls)
    assert [prompt in shown for prompt in PROMPTS] == [True, False, False, True, False, True]
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_growing_again_keeps_what_the_reviewer_wrote(folder, server, encoding):
    mine = '[\n  {"id": "café", "split": "val", "prompt": "Mine", "checks": [{"type": "regex", "value": "x"}]}'
    (folder / "grown.json").write_text(f"{mine},\n]\n", encoding)
    assert grow(server, [draft(PROMPTS[0])], items=1) == 0
    assert (folder / "grown.json").read_text().startswith(mine)
    assert [item["prompt"] for item in grown(folder)] == ["Mine", PROMPTS[0]]


@pytest.mark.parametrize("content", ["[{", json.dumps({"items": hidden_rules.items("mine", 1)})])
def test_a_grown_file_that_is_no_list_stops_it_before_any_call(folder, server, capsys, content):
    (folder / "grown.json").write_text(content)
    assert grow(server, [draft(PROMPTS[0])]) == 4
    assert "grown.json" in capsys.readouterr().err
    assert (server.calls, (folder / "grown.json").read_text()) == ([], content)


@pytest.mark.parametrize("ending", [" // checked, fine\n]", ", /* checked */\n]", ",\n// {}\n]\n// checked\n"])
def test_growing_again_keeps_the_reviewers_comments(folder, server, ending):
    mine = '{"id": "mine", "prompt": "See http://a.example [1]", "contains": "KB-1"}'
    (folder / "grown.json").write_text(f"// Read in May.\n[{mine}{ending}")
    assert grow(server, [draft("Where is my parcel?")], items=1) == 0
    assert [row["prompt"][:5] for row, _ in read_rows(folder / "grown.json")] == ["See h", "Where"]
    assert all(word in (folder / "grown.json").read_text() for word in ("Read in May", "checked"))


def test_two_at_once_make_no_copies(folder, server):
    reply = json.dumps({"items": list(map(draft, PROMPTS))})
    at_once(server, lambda call: reply, "grow", "--optimizer=openai:writer", "--items=6")
    assert [item["prompt"] for item in grown(folder)] == PROMPTS
    assert sorted(path.name for path in folder.iterdir()) == ["SKILL.md", "grown.json"]


@pytest.mark.parametrize(("name", "flags"), [("", []), ("grown.json", []), ("", ["--uncovered", "--target=openai:m"])])
def test_a_read_only_suite_is_refused_before_any_call(folder, server, capsys, monkeypatch, name, flags):
    (folder / "grown.json").write_text(json.dumps(hidden_rules.items("mine", 1)))
    with read_only(folder / name, monkeypatch):
        assert grow(server, [draft(PROMPTS[0])], *flags) == 4
    assert "is read-only" in capsys.readouterr().err
    assert server.calls == []


def test_a_held_out_item_is_not_repeated_whatever_the_agent(folder, server):
    write_suite(folder, {"test": [{"id": "own", "prompt": PROMPTS[0], "checks": [CITES]}]}, SKILL)
    assert grow(server, list(map(draft, PROMPTS[:2])), "--set=agent.name=command") == 0
    assert [item["prompt"] for item in grown(folder)] == [PROMPTS[1]]


def test_a_spent_budget_keeps_the_items_so_far(folder, server, capsys):
    assert grow(server, list(map(draft, PROMPTS)), "--max-calls=1") == 2
    assert (len(server.calls), len(grown(folder))) == (1, 6)
    assert "budget" in capsys.readouterr().err


@pytest.mark.parametrize(("reply", "message"), [("Sure, here!", "edit_format=line"), (Raw(401), "401")])
def test_an_optimizer_that_fails_is_an_error_and_writes_nothing(folder, server, capsys, reply, message):
    server.respond = lambda call: reply
    assert main(["grow", "--optimizer=openai:writer", "--items=2"]) == 2
    assert message in capsys.readouterr().err
    assert not (folder / "grown.json").exists()


def test_a_small_model_writes_only_the_questions(folder, server):
    replies = {
        "Refunds": "How soon are refunds paid? Within ___ days.",
        "Cite": "What do I cite for a lost parcel?\nMore",
        "Complaints": "Should Priya hear of invoices?",
        "Open": "I cannot say.",
    }
    server.respond = lambda call: next((text for key, text in replies.items() if key in call.user), "No.")
    assert main(["grow", "--optimizer=openai:small", "--set=optimizer.edit_format=line"]) == 0
    found = {item["prompt"]: item["checks"][0]["value"] for item in grown(folder)}
    assert found == {"How soon are refunds paid?": "30", "What do I cite for a lost parcel?": "KB-12"}
    assert not any("KB-12" in call.user for call in server.calls)


def test_a_small_model_rewords_train_items_unless_it_loses_their_subject(folder, server):
    replies = {
        "Where is my lost parcel?": "My parcel is gone, so where is it?",
        "Who reads invoices?": "What time is it?",
    }
    write_suite(
        folder, {"train": [{"id": f"own{n}", "prompt": p, "checks": [CITES]} for n, p in enumerate(replies)]}, "Hi"
    )
    server.respond = lambda call: replies[call.user]
    for _ in range(2):
        assert main(["grow", "--optimizer=openai:small", "--set=optimizer.edit_format=line"]) == 0
        assert [(i["id"], i["split"], i["checks"]) for i in grown(folder)] == [("own0-1", "train", [CITES])]


def test_a_label_is_part_of_each_question_and_never_the_answer():
    found = facts_in("- **Class Inheritance**: Prefer Composition to it. Use `final` too.")
    assert {fact.cloze for fact in found} == {
        "Class Inheritance: Prefer ___ to it.",
        "Class Inheritance: Use ___ too.",
    }


def test_facts_are_the_terms_of_prose():
    assert {fact.term: fact.cloze for fact in facts_in(SKILL)} == {
        "30": "Refunds are paid within ___ days of the sale.",
        "KB-12": "Cite ___ for parcels that are lost.",
        "Priya": "Complaints about invoices go to ___.",
        "Ahoy there": 'Open every reply with "___" and a smile.',
    }


@pytest.mark.parametrize("skill", by_folder(SHARED.glob("samples/skills/*/SKILL.md")))
def test_real_skills_grow_suites_that_can_be_read(folder, capsys, skill):
    (folder / "SKILL.md").write_bytes(skill.read_bytes())
    assert main(["grow", "--optimizer=scripted", "--items=15"]) == 0
    assert "prove the mechanics only" in capsys.readouterr().out
    assert {item["split"] for item in grown(folder)} == {"train", "val", "test"}
    assert main(["check", "."]) == 0
