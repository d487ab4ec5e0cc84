"""Edits that create and remove files, and the guards on them."""

import hashlib
import json
import subprocess
from itertools import permutations

import pytest

from pytest_skillopt.core.types import Check, Edit, Item, Skill, SkillKind
from pytest_skillopt.plugin.builtin import pytest_skillopt_checks
from pytest_skillopt.skills.description import Description
from pytest_skillopt.skills.document import read_skill, system_prompt
from pytest_skillopt.skills.edits import apply_edits, patch
from pytest_skillopt.skills.guards import Guards
from pytest_skillopt.skills.hunks import hunks, with_hunks
from pytest_skillopt.training.candidates import Candidate, changed_chars, extended
from tests.skills.test_folders import write

FILES = {
    "SKILL.md": b"Be brief.\nSee [old](references/old.md).\nRun scripts/run.py.\n",
    "references/old.md": b"Old.\n",
    "scripts/run.py": b"import shapes\n",
    "scripts/shapes.py": b"SIDES = 4\n",
    "LICENSE": b"Ours.\n",
    "tests/input.txt": b"Kept back.\n",
    ".gitignore": b"local/\n",
}
LINK = Edit("append", content="Read [this](guides/new.md).")
UNLINK = Edit("delete", "See [old](references/old.md).")


def create(file, content="New."):
    return Edit("create", content=content, file=file)


def remove(file):
    return Edit("remove", file=file)


@pytest.fixture
def path(tmp_path):
    write(tmp_path, FILES)
    return tmp_path / "SKILL.md"


def guarded(path, *edits, train=(), **options):
    skill = read_skill(path)
    options = {"allow_exec": True, "quotes_examples": True, "checks": pytest_skillopt_checks(), "path": path, **options}
    after, reports = Guards(skill, train, None, **options).apply(skill, edits)
    return after, [report.reason for report in reports]


def test_an_edit_is_refused_if_the_folder_would_not_read_back_as_it_was_measured(path):
    refused = {
        "outside": ["../x.md", "/etc/x.md"],
        "not a plain": ["C:/x.md", ".hidden.md", "references/nul.md", "a b.md", "_up_/x.md"],
        "clashes": ["references/OLD.md", "References/x.md", "references", "references/old.md/x.md"],
        "already there": ["references/old.md", "tests/input.txt"],
        "file of items": ["rates.csv", "dev/rates.json"],
        "taken for a test": ["evals/x.md", "scripts/test_x.py", "conftest.py", "x/SKILL.md", "x/task.toml"],
        "git ignores": ["local/x.md"],
        "like a key": ["references/secrets.txt"],
        "never get to": ["guides/unlinked.md"],
        "needs a file": [""],
    }
    for reason, names in refused.items():
        for name in names:
            skill, (given,) = guarded(path, create(name))
            assert reason in given, name
            assert skill == read_skill(path)


def test_only_a_skill_that_can_use_a_file_gets_one(path):
    for skill in (Skill("Hi.", kind=SkillKind.EMBEDDED), Description.of(Skill("Hi."))):
        assert not apply_edits(skill, [create("references/a.md")])[1][0].applied
    _, (report,) = Guards(Skill("Hi."), [], None).apply(Skill("Hi."), [create("references/a.md")])
    assert "no file can be added" in report.reason
    for edit in (create("scripts/a.py"), create("references/a.md", "#!/bin/sh"), remove("scripts/run.py")):
        assert "--skillopt-allow-exec" in guarded(path, edit, allow_exec=False)[1][0]
    assert "can run none" in guarded(path, create("scripts/a.py"), for_chat=True)[1][0]
    assert "The news." in system_prompt(guarded(path, LINK, create("guides/new.md", "The news."), for_chat=True)[0])


def test_links_are_judged_together_in_any_order(path):
    for edits in permutations([LINK, create("guides/new.md"), UNLINK, remove("references/old.md")]):
        skill, reasons = guarded(path, *edits)
        assert reasons == [""] * 4
        assert skill.files.keys() ^ read_skill(path).files.keys() == {"guides/new.md", "references/old.md"}


@pytest.mark.parametrize(
    ("edits", "reasons"),
    [
        ([remove("references/old.md")], ["SKILL.md still names"]),
        ([remove("scripts/shapes.py")], ["scripts/run.py still names"]),
        ([remove("LICENSE")], ["nothing would show"]),
        ([UNLINK], ["removes the link"]),
        ([Edit("append", content="Run conftest.py."), create("conftest.py")], ["does not exist", "taken for a test"]),
        (
            [UNLINK, remove("references/old.md"), create("references/b.md", "As old.md says.")],
            ["removes the link", "references/b.md still names", ""],
        ),
    ],
)
def test_nothing_is_left_dangling(path, edits, reasons):
    for reason, given in zip(reasons, guarded(path, *edits)[1], strict=True):
        assert reason in given if reason else not given


def test_the_patch_and_picking_create_and_remove(path):
    first = read_skill(path)
    best, _ = guarded(path, LINK, create("guides/new.md"), UNLINK, remove("references/old.md"))
    assert changed_chars(first, best) == (len(f"{UNLINK.target}\nOld.\n"), len(f"\n{LINK.content}\nNew.\n"))
    assert with_hunks(first, hunks(first, best)) == best
    subprocess.run(["git", "apply"], input=patch(first, best, "SKILL.md"), cwd=path.parent, check=True)
    assert read_skill(path) == best


def test_the_last_pass_takes_out_a_file_only_with_its_links(path):
    first = Candidate(read_skill(path))
    edits = [LINK, create("guides/new.md"), UNLINK, remove("references/old.md")]
    edits += [Edit("append", content=line, file="scripts/run.py") for line in ("x = 1", "print(x)")]
    best = extended(first, *apply_edits(first.skill, edits), "best")
    link, created, unlink, removed, defines, uses = best.changes
    assert best.without([link]).changes == (unlink, removed, defines, uses)
    assert best.without([unlink]).changes == (link, created, defines, uses)
    assert [best.without([change]) for change in (created, removed, defines)] == [None] * 3
    assert best.without(best.changes).skill == first.skill


def total(n):
    files = {f"in/batch{n}.csv": b"%d" % n}
    return Item(f"sum-{n}", f"What is the total of order A{n}00?", (Check("contains", f"{n}77"),), files=files)


SUMS = [total(n) for n in range(1, 21)]
LABELLED = [Item(f"t{n}", f"My card number {n} is lost", (Check("equals", f"queue{n % 3}"),)) for n in range(30)]
KEYS = {
    "id": lambda item: item.id,
    "file": lambda item: next(iter(item.files)).removeprefix("in/"),
    "hash": lambda item: hashlib.md5(next(iter(item.files.values()))).hexdigest(),
    "prompt": lambda item: item.prompt,
}


def table(items, key=KEYS["prompt"]):
    return json.dumps({key(item): item.checks[0].value for item in items}, indent=1)


@pytest.mark.parametrize("key", KEYS)
def test_a_table_of_answers_is_refused_wherever_it_stands(path, key):
    edits = [create(name, table(SUMS[:3], KEYS[key])) for name in ("scripts/a.py", "assets/a.json", "references/a.md")]
    edits.append(Edit("append", content=table(SUMS, KEYS[key])))
    assert all("looks up" in reason for reason in guarded(path, *edits, train=SUMS)[1])


def test_a_table_cannot_come_in_parts(path):
    edits = [create(f"scripts/a{n}.py", table([SUMS[n]], lambda item: item.prompt[-5:-1])) for n in range(3)]
    assert [bool(reason) for reason in guarded(path, *edits, train=SUMS)[1]] == [False, False, True]


def test_examples_facts_and_methods_are_no_table(path):
    facts = "\n".join(f"Order A{n}00 comes to {n}77." for n in range(1, 21))
    method = f'"""As in: {SUMS[0].prompt} 177"""\nimport sys\nprint(sum(map(int, open(sys.argv[1]))))'
    edits = [Edit("append", content=text) for text in (table(LABELLED), table(SUMS[:16]), facts)]
    edits += [create("references/facts.md", facts), create("scripts/total.py", method)]
    assert guarded(path, *edits, train=[*SUMS, *LABELLED])[1] == [""] * 5
