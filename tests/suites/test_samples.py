"""Other people's suites and skills, as they saved them."""

import json
import shutil

import pytest

from pytest_skillopt.skills.document import read_skill
from tests.support import hidden_rules
from tests.support.in_process import train
from tests.support.project import SCRIPTED, SHARED, by_folder, write_suite
from tests.support.suites import items_of, suites_under

SAMPLES = SHARED / "samples"
pytestmark = pytest.mark.skipif(not SAMPLES.is_dir(), reason="the shared samples are absent")
#: Items, checks, and checks that are skipped since they are code or their files are not among the samples.
COUNTS = {
    "evals-json/accelint-architecture-doc": (11, 30, 22),
    "evals-json/cold-email": (6, 41, 0),
    "evals-json/diataxis-docs": (32, 32, 25),
    "evals-json/golang-data-structures": (17, 62, 0),
    "evals-json/msk-migration": (42, 201, 0),
    "promptfoo/aks": (31, 63, 2),
    "promptfoo/lookagain": (11, 13, 0),
    "waza/code-explainer": (4, 34, 34),
}


@pytest.mark.parametrize("name", COUNTS)
def test_each_suite_has_its_items_and_checks(name):
    suites = suites_under(SAMPLES / name)
    items = [item for suite in suites for item in items_of(suite)]
    checks = [check for item in items for check in item.checks]
    assert (len(items), len(checks), sum(bool(check.skip) for check in checks)) == COUNTS[name]
    assert not any(suite.obstacles for suite in suites)


def test_they_all_run_on_a_scripted_model(project):
    copy = shutil.copytree(SAMPLES, project.path / "samples", copy_function=shutil.copyfile)
    for folder in (copy, *(path for path in copy.rglob("*") if path.is_dir())):
        folder.chmod(0o755)
    paths = (f"samples/{name}" for name in COUNTS)
    ran = project.pytest(
        "--skillopt-eval=samples", *paths, "--skillopt-set=env.allow_missing_files=true", "--tb=no", *SCRIPTED
    )
    outcomes = ran.parseoutcomes()
    # Two javascript assertions, and each waza task's limit on its tool calls, which a chat does not make.
    checks, skipped = sum(counts[1] for counts in COUNTS.values()), 2 + 4
    checks += 16  # The trigger tests beside waza's tasks.
    assert (outcomes["passed"] + outcomes["failed"], outcomes["skipped"]) == (checks - skipped, skipped)
    results = [json.loads(path.read_text()) for path in project.path.glob("outputs/*/*/result.json")]
    assert [result["status"] for result in results] == ["completed"] * 15


@pytest.mark.parametrize("path", by_folder(SAMPLES.rglob("SKILL.md")))
def test_each_skill_survives_training_with_its_frontmatter(path, tmp_path):
    suite = write_suite(tmp_path / "suite", skill=path.read_bytes().decode())
    trained = train(suite, hidden_rules.HiddenRules().reply, "train.num_epochs=1", "optimizer.use_shrink=false")
    best, first = (trained.folder.path / "best_skill.md").read_bytes(), path.read_bytes()
    frontmatter = first[: first.index(b"\n---", 3) + 4]
    assert (best != first, best.startswith(frontmatter)) == (True, True)
    assert read_skill(path).frontmatter.encode().rstrip() == frontmatter
