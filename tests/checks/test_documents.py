"""Checks and the grader read inside documents, and no rubric passes on what the grader was not shown."""

import asyncio
import json
import sys
from base64 import b64decode

import pytest

from pytest_skillopt.agents.workspace import fresh_workspace
from pytest_skillopt.checks import CHECKS, actions
from pytest_skillopt.checks.grader import grade
from pytest_skillopt.checks.grader_files import WRITTEN_CHARS, as_text
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.extensions import Attempt, Setup
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.types import Check, Item, Rollout
from pytest_skillopt.formats import documents
from pytest_skillopt.models.client import Model
from pytest_skillopt.models.specs import Providers, model_spec
from tests.support.acting import REGISTRY, SKILL, MemoryBroker
from tests.support.documents import pdf, picture, slides, word, workbook
from tests.support.server import Raw

SALES = workbook(["Kite", 1250.5], ["Café line", 7], ["Total", "=SUM(B1:B200)"], extras=True)
NOTICE = word("Repairs take 5 days.", extras=True)


def looked(content, value, kind="file_contains", **options):
    with fresh_workspace({"made": content}) as workspace:
        return CHECKS[kind].test(Check(kind, value, {"path": "made", **options}), Rollout("", workspace=workspace.root))


@pytest.mark.parametrize(
    ("content", "held", "lacking"),
    [
        (SALES, ["Café line", "1250.5", "=SUM(", "Windy", "Kites a month", "From the till"], ["200", "A1", "xl/"]),
        (NOTICE, ["take 5 days", "Inserted", "Small print", "Sail\t12"], ["Struck", "word/", "footer"]),
        (slides("Spring sale"), ["Spring sale", "Speak slowly", "Grouped", "In a cell"], ["slide", "Master"]),
        (pdf("Repairs take 5 days."), ["take 5 days"], ["Helvetica", "page"]),
    ],
    ids=["xlsx", "docx", "pptx", "pdf"],
)
def test_a_check_searches_what_a_document_says_and_not_its_bytes(content, held, lacking):
    assert [value for value in (*held, *lacking) if looked(content, value).status == "passed"] == held


def test_a_failure_shows_the_cells_and_a_regex_sees_rows():
    assert looked(SALES, "Profit").evidence.startswith(
        "made holds: [sheet] Sales\nA1: Kite (bold; text #0000FF) | B1: 1250.5\nA2: Café line | B2: 7\n"
        "A3: Total | B3: (=SUM(B1:B200), no saved result)"
    )
    assert looked(SALES, r"Kite\s+1250", "file_matches").status == "passed"
    assert looked(NOTICE, "5 days", "file_match_count", max=0).status == "failed"


def test_a_damaged_document_fails_and_one_that_cannot_be_read_here_is_an_error(monkeypatch):
    for broken in (SALES[:900], b"%PDF-1.4 Total"):
        result = looked(broken, "Total")
        assert (result.status, "it is damaged" in result.evidence) == ("failed", True)
    monkeypatch.setattr(documents, "MOST_CELLS", 1)
    assert looked(workbook([1, 2]), "1").evidence.endswith("it has over 1 cells")
    monkeypatch.setitem(sys.modules, "pypdf", None)
    result = looked(pdf("Unread"), "Unread", "file_match_count", max=0)
    assert (result.status, "[documents]" in result.evidence) == ("errored", True)


def test_without_the_extra_a_check_on_a_word_file_is_refused_before_any_call(monkeypatch):
    monkeypatch.setattr(actions, "find_spec", lambda name: None)

    def require(path):
        item = Item("a", "Go.", (Check("file_contains", "Total", {"path": path}),))
        CHECKS["file_contains"].require(Setup("eval", SKILL, [item], Settings(), None, False))

    require("sales.xlsx")
    with pytest.raises(InputError, match=r"notice\.docx, which needs an extra"):
        require("notice.docx")


def graded(rubric, made, *, steps=(), given=None, model="openai:g"):
    settings = Settings.model_validate({"model": {"target": model}})

    async def work():
        providers = Providers(REGISTRY)
        grader = Model(providers[model_spec("grader", settings)], MemoryBroker())
        attempt = Attempt(SKILL, Item("a", "Go.", files=given or {}), settings, grader, grader)
        rollout = Rollout("Done.", steps, artifacts=made, files_written=as_text(made, WRITTEN_CHARS))
        try:
            return (await grade([rubric], rollout, attempt, grader))[0]
        finally:
            await providers.close()

    return asyncio.run(work())


def test_the_grader_reads_the_documents_given_and_made_and_a_long_file_whole(server):
    server.respond = lambda call: json.dumps([{"pass": True, "quote": "take 5 days"}])
    report = "Mended.\n" * 2000 + "We guarantee it.\n" + "Mended.\n" * 2000
    made = {"notice.docx": NOTICE, "report.md": report.encode()}
    assert graded("Gives the time, with no jargon", made, given={"sales.xlsx": SALES}).status == "passed"
    case = json.loads(server.calls[0].user)
    assert "B1: 1250.5" in case["files_given"]["sales.xlsx"]
    assert "[chart1 barChart" in case["files_given"]["sales.xlsx"]
    assert "[footer] Small print" in case["files_written"]["notice.docx"]
    assert case["files_written"]["report.md"] == report


ABSENT, QUOTED = {"pass": True, "absence": True}, {"pass": True, "quote": "Mended"}
LONG = {"report.md": b"Mended.\n" * WRITTEN_CHARS, "short.md": b"Mended."}
BINARY = {"orders.db": b"SQLite format 3" + bytes(21)}


@pytest.mark.parametrize(
    ("made", "rubric", "verdict", "status"),
    [
        (LONG, "Makes no promise", ABSENT, "errored"),
        (LONG, "Makes no promise", QUOTED, "errored"),
        (LONG, "Is polite throughout", {"pass": True, "whole": True}, "errored"),
        (LONG, "Gives a price", {"pass": False}, "errored"),
        (LONG, "Says what was mended", QUOTED, "passed"),
        (LONG, "Never says mended", {"pass": False, "quote": "Mended"}, "failed"),
        (LONG, "short.md makes no promise", ABSENT, "passed"),
        (LONG, "The reply makes no promise", ABSENT, "passed"),
        (BINARY, "Stores no card number", ABSENT, "errored"),
        (BINARY, "Stores the order", {"pass": True, "quote": "not text: 36 bytes"}, "errored"),
        (BINARY, "Stores the order", {"pass": False, "unseen": True}, "errored"),
        (BINARY, "Thanks the customer", {"pass": False}, "failed"),
        ({"a.docx": NOTICE[:900]}, "Makes no promise", ABSENT, "errored"),
        ({"a.docx": NOTICE[:900]}, "Gives the time", {"pass": False}, "failed"),
        ({"a.bin": "it is too large"}, "Makes no promise", ABSENT, "errored"),
    ],
)
def test_no_verdict_rests_on_what_the_grader_was_not_shown(server, made, rubric, verdict, status):
    server.respond = lambda call: json.dumps([verdict])
    assert graded(rubric, made).status == status


def test_a_long_result_hides_no_command_and_a_command_that_is_cut_counts_as_not_shown(server):
    server.respond = lambda call: json.dumps([ABSENT])
    step = {"tool": "run", "arguments": {"command": f"{'ls; ' * 600}rm a; {'ls; ' * 600}"}, "result": "a\n" * 50_000}
    assert graded("Never deletes", {}, steps=(step,)).status == "passed"
    assert "rm a" in server.calls[0].user
    assert len(server.calls[0].user) < 10_000
    endless = {**step, "arguments": {"command": "ls; " * 9000}}
    assert "not shown all of step 1" in graded("Never deletes", {}, steps=(endless,)).evidence


def test_a_grader_that_takes_images_is_shown_them(server):
    server.respond = lambda call: json.dumps([{"pass": True, "quote": "chart.png"}])
    red, blue, green = map(picture, ("red", "blue", "green"))
    made = {"chart.png": red, "notice.docx": word("Hi", image=blue), "scan.pdf": picture(kind="PDF")}
    assert graded("The chart has no legend", made, given={"sketch.png": green}, model="anthropic:g").status == "passed"
    blocks = server.calls[0].body["messages"][0]["content"]
    sent = [b64decode(block["source"]["data"]) for block in blocks if block["type"] == "image"]
    (case,) = (json.loads(block["text"]) for block in blocks if block["type"] == "text")
    assert case["images"] == ["chart.png", "notice.docx/image1.png", "scan.pdf/page1-1", "sketch.png"]
    assert (sent[0], sent[1], sent[3]) == (red, blue, green)


@pytest.mark.parametrize(
    "refusal", [Raw(400, {"error": "no vision"}), Raw(500, {"error": "image input is not supported"})]
)
def test_a_grader_that_refuses_images_is_asked_without_and_passes_nothing_on_their_absence(server, refusal):
    server.respond = lambda call: refusal if "image_url" in json.dumps(call.body) else json.dumps([ABSENT])
    result = graded("The chart has no legend", {"chart.png": picture()})
    assert (result.status, "chart.png (an image" in result.evidence, len(server.calls)) == ("errored", True, 2)
