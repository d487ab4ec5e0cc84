"""The files that a run keeps of its rollouts."""

import gzip

from pytest_skillopt.agents import written
from pytest_skillopt.agents.workspace import fresh_workspace
from pytest_skillopt.core.extensions import Attempt
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.text import remember_secrets
from pytest_skillopt.core.types import Item
from pytest_skillopt.runs import artifacts
from tests.support.acting import SKILL
from tests.support.documents import pdf, word, workbook

SECRET = "made-up-for-this-test-7Qz9"


def made(files, given=None):
    with fresh_workspace(given or {}, files) as workspace:
        return written.artifacts(
            workspace.root, Attempt(SKILL, Item("a", "", files=given or {}), Settings(), None, None)
        )


def test_only_new_and_changed_files_are_kept_and_none_that_may_hold_a_key():
    remember_secrets(SECRET)
    leaks = {"a.txt": SECRET.encode(), "a.xlsx": workbook([SECRET]), "a.docx": word(SECRET), "a.pdf": pdf(SECRET)}
    leaks |= {"a.gz": gzip.compress(SECRET.encode()), ".env": b"A=1"}
    clean = {"changed.csv": b"2", "b.pdf": pdf("Hello"), "b.xlsx": workbook([1])}
    found = made({**leaks, **clean, "__pycache__/a.pyc": b"\0"}, {"same.csv": b"1", "changed.csv": b"1"})
    assert found.keys() == {*leaks, *clean}
    assert {name: content for name, content in found.items() if isinstance(content, bytes)} == clean


def test_what_is_over_a_limit_is_named_with_the_limit(tmp_path, monkeypatch):
    found = made({"a.log": b"x" * written.MOST_BYTES, "b.md": b"Hi"})
    assert found == {"a.log": "the rollout's files come to over 5 MB", "b.md": b"Hi"}
    monkeypatch.setattr(artifacts, "MOST_BYTES", 3)
    rows = artifacts.keep(tmp_path, [{"b.md": b"Hi"}, {"b.md": b"Hi"}, {"b.md": b"Ho"}])
    assert ["path" in file for (file,) in rows] == [True, True, False]
    assert len(list(tmp_path.glob("artifacts/*/*"))) == 1


def test_nothing_that_is_kept_runs_by_being_there(pytester):
    code, doctest = b"raise SystemExit", b">>> 1\n2\n"
    files = {"conftest.py": code, "test_a.py": doctest, "test.txt": doctest, "a/SKILL.md": b"", "page.html": b"<p>"}
    (rows,) = artifacts.keep(pytester.path, [{**files, "../../Q1 sales.xlsx": b"\0"}])
    names = [row["path"].rpartition("/")[2] for row in rows]
    assert names == ["conftest.py.txt", "_test_a.py.txt", "_test.txt", "_SKILL.md", "page.html.txt", "Q1-sales.xlsx"]
    assert pytester.inline_genitems("-p", "no:hypothesispytest")[0] == []


def test_a_stored_path_leads_nowhere_but_into_the_run(tmp_path):
    (tmp_path / "private.txt").write_text("Mine")
    ((kept,),) = artifacts.keep(tmp_path / "run", [{"a.txt": b"Hi"}])
    artifacts.adopt(tmp_path / "later", [kept])
    assert (tmp_path / "later" / kept["path"]).read_bytes() == b"Hi"
    (tmp_path / "run" / kept["path"]).unlink()
    (tmp_path / "run" / kept["path"]).symlink_to(tmp_path / "private.txt")
    assert [artifacts.locate(one, [tmp_path / "run"]) for one in (kept, {"path": "../private.txt"})] == [None, None]
