"""The command-line flags. This module loads on every pytest start, so it imports nothing of ours."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable

import pytest

_OF_GATE = ("baseline", "baseline-settings", "changed", "record", "accept", "min-score", "max-token-increase")
_OF_EVALUATION = ("split", *_OF_GATE, "repeats", "compare", "cov", "cov-fail-under")


def positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        value = kind(text)
        if not 0 < value < math.inf:
            raise argparse.ArgumentTypeError(f"{text} must be above 0")
        return value

    return number


def share(text: str) -> float:
    value = float(text)
    if not 0 <= value <= 1:
        raise argparse.ArgumentTypeError(f"{text} must be from 0 to 1, such as 0.8 for 80%")
    return value


def percent(text: str) -> float:
    value = float(text.removesuffix("%"))
    if not (value == 0 or 1 <= value <= 100):
        raise argparse.ArgumentTypeError(f"{text} must be a percentage from 1 to 100, or 0: write 80 for 80%")
    return value


def increase(text: str) -> float:
    value = float(text.removesuffix("%"))
    if not (value == 0 or 1 <= value < math.inf):
        raise argparse.ArgumentTypeError(f"{text} must be a percentage of 1 or more, or 0: write 25 for 25%")
    return value


def add_flags(group: pytest.OptionGroup) -> None:
    add = group.addoption
    add("--skillopt-train", action="store_true", help="improve the skill of each suite under the path arguments")
    add("--skillopt-prune", action="store_true", help="with --skillopt-train: find a shorter skill that is no worse")
    add("--skillopt-eval", metavar="SKILL", help="score a skill's file, or each suite's own skill under a folder")
    add("--skillopt-split", choices=("train", "val", "test", "all"), help="the split to score (default: test)")
    add("--skillopt-baseline", metavar="FILE|git:REF", help="what to compare with (default: the suite's baseline.json)")
    add(
        "--skillopt-baseline-settings",
        choices=("own", "today"),
        help="the models and settings that score the baseline's skill (default: its own)",
    )
    add("--skillopt-changed", action="store_true", help="with git:REF: run only the suites that the change can affect")
    add("--skillopt-record", action="store_true", help="write this skill and its results to the suite's baseline.json")
    add(
        "--skillopt-accept",
        action="append",
        metavar="ID|URL|lower-score",
        help="allow a weakened must_pass item, a stored address for your key, or recording a far lower score",
    )
    add("--skillopt-min-score", type=share, metavar="X", help="fail if a smaller share of the items passes (0 to 1)")
    add(
        "--skillopt-max-token-increase",
        type=increase,
        metavar="PERCENT",
        help="fail on a confirmed rise in tokens for each task beyond this",
    )
    add("--skillopt-repeats", type=positive(int), metavar="K", help="run each item K times, for pass@K and pass^K")
    add(
        "--skillopt-compare",
        action="append",
        metavar="no-skill|PROVIDER:MODEL",
        help="also score with no skill, or on another target model; repeatable",
    )
    add("--skillopt-cov", action="store_true", help="also find which parts of the skill the items need")
    add(
        "--skillopt-cov-fail-under",
        type=percent,
        metavar="PERCENT",
        help="fail if a smaller share of the skill's tokens is needed; implies --skillopt-cov",
    )
    add("--skillopt-summary", metavar="FILE", help="write a Markdown summary for a pull request")
    add("--skillopt-json", metavar="FILE", help="write the result and the next step as JSON, for a program")
    add("--skillopt-target", metavar="PROVIDER:MODEL", help="the model that follows the skill")
    add("--skillopt-optimizer", metavar="PROVIDER:MODEL", help="the model that edits it (default: the target)")
    add("--skillopt-grader", metavar="PROVIDER:MODEL", help="the model for grader checks (default: the optimizer)")
    add("--skillopt-user", metavar="PROVIDER:MODEL", help="the model that plays a user (default: the optimizer)")
    add("--skillopt-set", action="append", default=[], metavar="KEY=VALUE", help="override a key of skillopt.yaml")
    add(
        "--cfg-options",
        action="extend",
        nargs="+",
        dest="skillopt_set",
        metavar="KEY=VALUE",
        help="SkillOpt's name for --skillopt-set",
    )
    add("--skillopt-output", metavar="DIR", help="where runs go (default: outputs/ under the rootdir)")
    add("--skillopt-concurrency", type=positive(int), default=16, metavar="N", help="calls in flight (default: 16)")
    add("--skillopt-max-calls", type=positive(int), metavar="N", help="make no more model calls than this")
    add("--skillopt-max-cost", type=positive(float), metavar="USD", help="spend no more than this")
    add("--skillopt-max-time", type=positive(float), metavar="S", help="take no more seconds than this")
    add("--skillopt-dry-run", action="store_true", help="print the plan with its calls and cost; call no model")
    add("--skillopt-no-cache", action="store_true", help="ask the models again")
    add("--skillopt-allow-exec", action="store_true", help="permit commands and model-written code to run")


def _given(option: argparse.Namespace, *names: str) -> str:
    values = {f"--skillopt-{name}": getattr(option, f"skillopt_{name.replace('-', '_')}") for name in names}
    return next((flag for flag, value in values.items() if value is not None and value is not False), "")


def has_job(option: argparse.Namespace) -> bool:
    training, evaluating = option.skillopt_train, option.skillopt_eval is not None
    if training and evaluating:
        raise pytest.UsageError("--skillopt-train and --skillopt-eval are separate jobs. Pass one of them.")
    if not evaluating and (flag := _given(option, *_OF_EVALUATION)):
        raise pytest.UsageError(f"{flag} goes with --skillopt-eval SKILL.")
    if option.skillopt_prune and not training:
        raise pytest.UsageError("--skillopt-prune goes with --skillopt-train.")
    if not (training or evaluating) and (flag := _given(option, "dry-run", "summary", "json")):
        raise pytest.UsageError(f"{flag} goes with --skillopt-train or --skillopt-eval SKILL.")
    if (training or evaluating) and (getattr(option, "setuponly", False) or getattr(option, "setupplan", False)):
        raise pytest.UsageError("--setup-plan and --setup-only do not apply to a skill. Use --skillopt-dry-run.")
    # An unset variable in a CI script must not switch the gate off.
    if option.skillopt_eval == "":
        raise pytest.UsageError("--skillopt-eval is empty. Name a skill's file, or a folder of suites.")
    if option.skillopt_baseline == "":
        raise pytest.UsageError("--skillopt-baseline is empty. Name a file, git:REF or none.")
    if option.skillopt_changed and not (option.skillopt_baseline or "").startswith("git:"):
        raise pytest.UsageError("--skillopt-changed goes with --skillopt-baseline git:REF, such as git:origin/main.")
    return bool(training or evaluating)
