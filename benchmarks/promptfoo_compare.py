"""Run promptfoo's examples here, and compare each message and each check with what `promptfoo_record` kept.

    python -m benchmarks.promptfoo_compare EXAMPLES RECORD

Both tools ask one scripted server, so this proves how suites are read and judged, and nothing of any model.
Exits 1 on a disagreement.
"""

from __future__ import annotations

import argparse
import asyncio
import json
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.promptfoo_examples import MODEL, STYLES, Server, examples, prepare, serving
from benchmarks.promptfoo_record import record_name
from benchmarks.public_suites import REGISTRY
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.types import Check, CheckResult, Item, Outcome, Skill, Status
from pytest_skillopt.execution.job import Job
from pytest_skillopt.execution.rollouts import RolloutRunner
from pytest_skillopt.importers.promptfoo.reader import PromptfooReader
from pytest_skillopt.models.specs import Providers, model_spec
from pytest_skillopt.suites.problems import Problems
from pytest_skillopt.suites.validation import with_invalid_skipped
from tests.support.acting import MemoryBroker

#: Assertions that ask a service other than the target and a grader: embeddings, moderation, search, a trace store.
OUTSIDE = re.compile(
    r"similar.*|answer-relevance|classifier|moderation|guardrails|search-rubric|webhook|pi|trace-.*|trajectory:.*"
)
GRADED = re.compile(r"llm-rubric|g-eval|factuality|model-graded-.*|context-.*|conversation-relevance|select-best")
#: A test of a data set repeats the same assertions thousands of times, and would outweigh every other example.
MOST_TESTS = 50
#: promptfoo's dollars for a million of the model's tokens, in and out.
PRICE = (0.15, 0.6)

Row = dict[str, Any]


class Tally:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.skips: Counter[str] = Counter()
        self.disagreements = 0

    def compare(self, what: str, where: str, theirs: object, ours: object, note: str = "") -> None:
        self.counts[what] += 1
        if theirs == ours:
            self.counts[f"{what} that agree"] += 1
        else:
            self.disagreements += 1
            print(f"{where}: {what}: promptfoo {theirs!r:.600}, here {ours!r:.600} {note:.300}", flush=True)


def _messages(sent: list[dict[str, Any]]) -> list[tuple[str, str]]:
    """promptfoo's, in the form that the manual gives: trimmed, with system messages before the user's last."""
    turns = []
    for message in sent:
        content = message.get("content")
        texts = [part.get("text", "") for part in content] if isinstance(content, list) else [str(content)]
        turns.append((message.get("role", ""), "\n".join(filter(None, texts)).strip()))
    system = [text for role, text in turns if role in ("system", "developer") and text]
    rest = [(role, text) for role, text in turns if role not in ("system", "developer")] or [("user", "")]
    return [*rest[:-1], (rest[-1][0], "\n\n".join(filter(None, [*system, rest[-1][1]])))]


def _leaves(assertions: list[Any]) -> Iterator[dict[str, Any]]:
    for assertion in assertions:
        yield from _leaves(assertion["assert"]) if assertion["type"] == "assert-set" else [assertion]


def _paired(row: Row, outcome: Outcome) -> Iterator[tuple[str, Row | None, list[tuple[Check, CheckResult]]]]:
    """Each assertion's type and result, with the checks that it became here."""
    ours, theirs = list(zip(outcome.item.checks, outcome.results, strict=True)), list(row["results"])
    for assertion in _leaves(row["assertions"]):
        is_list = assertion["type"] == "g-eval" and isinstance(assertion.get("value"), list)
        taken = len(assertion["value"]) if is_list and ours[0][0].type == "grader" else 1
        result = next((each for each in theirs if (each["assertion"] or {}).get("type") == assertion["type"]), None)
        if result:
            theirs.remove(result)
        yield assertion["type"], result, ours[:taken]
        ours = ours[taken:]


def _compare_row(row: Row, outcome: Outcome, server: Server, where: str, stand_in: bool, tally: Tally) -> None:
    pairs, first_style = list(_paired(row, outcome)), row["style"] == STYLES[0]
    for kind, result, ours in pairs:
        plain = kind.removeprefix("not-")
        group = "outside" if OUTSIDE.fullmatch(plain) else "graded" if GRADED.fullmatch(plain) else "local"
        is_skipped = stand_in or any(each.status is Status.SKIPPED for _, each in ours)
        if first_style:
            tally.counts.update([group, *[f"{group} skipped"] * is_skipped])
            if is_skipped and group != "outside":
                tally.skips["the prompt is code" if stand_in else ours[0][1].evidence[:110]] += 1
        if result and not is_skipped:
            passed = all(each.status is Status.PASSED and not each.excused for _, each in ours)
            # promptfoo marks an assertion of weight 0 as passed whatever it found, so its score has to tell.
            they_passed = bool(result["score"]) if result["assertion"].get("weight") == 0 else result["pass"]
            tally.counts["passes"] += they_passed
            note = f"({kind}: {result['reason']!s:.120} | {ours[0][1].evidence:.120})"
            tally.compare("check results", where, they_passed, passed, note)
    if stand_in or not outcome.rollout.tokens:
        return
    if first_style and row["messages"]:
        ours_sent = [message for message in server.requests[outcome.rollout.tokens] if message["role"] != "system"]
        if isinstance(row["messages"], dict):  # promptfoo sends a prompt that is a JSON object in place of the list.
            tally.compare("messages", where, row["messages"], json.loads(ours_sent[-1]["content"]))
        else:
            tally.compare("messages", where, _messages(row["messages"]), _messages(ours_sent))
    if pairs and row["results"] and all(each.status is not Status.SKIPPED for each in outcome.results):
        theirs = (row["passed"], round(min(max(row["score"] or 0, 0), 1), 3))
        tally.compare("test verdicts and scores", where, theirs, (bool(outcome.hard), round(outcome.soft, 3)))


async def _outcomes(items: list[Item], style: str, server: Server, providers: Providers) -> list[Outcome]:
    urls = {"target_base_url": server.url(style), "grader_base_url": server.url("grader")}
    name = f"compatible:{MODEL}"
    settings = Settings.model_validate({"model": {"target": name, "grader": name, "target_price": PRICE, **urls}})
    specs = [model_spec(role, settings) for role in ("target", "grader")]
    runner = RolloutRunner(REGISTRY, providers.__getitem__, lambda suite: MemoryBroker())
    return [await runner.attempt(Job("", settings, "chat", *specs, Skill("Hi."), i, allow_exec=True)) for i in items]


async def _compare(example: Path, rows: list[Row], name: str, server: Server, providers: Providers, tally: Tally):
    with TemporaryDirectory() as folder:
        copy, problems = Path(folder).resolve() / "example", Problems()
        server.answers, server.requests = prepare(example, copy), [None]
        read = PromptfooReader().gather(copy, Settings(), problems)
        items = [with_invalid_skipped(item, REGISTRY.checks) for split in read.values() for item in split]
        tests = len({row["test"] for row in rows})
        if any("are left out" in warning for warning in problems.warnings):
            asserted = [row["assertions"] for row in rows if row["style"] == STYLES[0]][:MOST_TESTS]
            lost = [each["type"] for assertions in asserted for each in _leaves(assertions)]
            groups = ["graded" if GRADED.fullmatch(kind) else "local" for kind in lost if not OUTSIDE.fullmatch(kind)]
            tally.counts.update([*groups, *(f"{group} skipped" for group in groups)])
            tally.skips["the tests come from code"] += len(groups)
            return
        tally.compare("numbers of tests", name, tests, len(items), " ".join(problems.errors))
        if tests != len(items):
            return
        stand_in = any("is code, which is not run" in warning for warning in problems.warnings)
        for style in STYLES:
            outcomes = await _outcomes(items[:MOST_TESTS], style, server, providers)
            for row, outcome in zip([row for row in rows if row["style"] == style], outcomes, strict=False):
                _compare_row(row, outcome, server, f"{name}, test {row['test']}, {style}", stand_in, tally)


async def _compare_all(folder: Path, record: Path, only: str, tally: Tally) -> None:
    providers = Providers(REGISTRY)
    with serving() as server:
        for example in examples(folder):
            path = record / record_name(example, folder)
            if path.exists() and re.search(only, path.stem):
                rows = json.loads(path.read_text(encoding="utf-8")).get("rows")
                tally.counts["examples" if rows else "examples that promptfoo could not run"] += 1
                if rows:
                    await _compare(example, rows, path.stem, server, providers, tally)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("examples", type=Path)
    parser.add_argument("record", type=Path)
    parser.add_argument("--only", default="", metavar="REGEX", help="compare the examples whose names match")
    options, tally = parser.parse_args(), Tally()
    asyncio.run(_compare_all(options.examples, options.record, options.only, tally))
    counts = tally.counts
    if not counts["examples"]:
        sys.exit(f"{options.record} holds no example to compare. Run benchmarks.promptfoo_record first.")
    print(
        f"{counts['examples']} examples; promptfoo could not run {counts['examples that promptfoo could not run']} more"
    )
    for what in ("numbers of tests", "messages", "check results", "test verdicts and scores"):
        print(f"{what}: {counts[f'{what} that agree']:,} of {counts[what]:,} agree")
    print(f"promptfoo passed {counts['passes']:,} of those check results")
    for group, meaning in (("local", "nothing"), ("graded", "a grader"), ("outside", "an outside service")):
        skipped = counts[f"{group} skipped"]
        share = skipped / (counts[group] or 1)
        print(f"assertions that need {meaning}: {skipped} of {counts[group]} skipped ({share:.1%})")
    for reason, times in tally.skips.most_common():
        print(f"{times:6} {reason}")
    return int(bool(tally.disagreements))


if __name__ == "__main__":
    sys.exit(main())
