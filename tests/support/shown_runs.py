"""One run of each kind that a report must show, made in this process on simulated models."""

from pytest_skillopt.core.errors import Stopped, StopReason
from pytest_skillopt.execution.options import Limits
from pytest_skillopt.report import render
from pytest_skillopt.runs.loading import load_run
from tests.support import hidden_rules, planted, shop
from tests.support.desk_model import skill
from tests.support.hidden_rules import TOPICS, HiddenRules, rule
from tests.support.in_process import evaluate, train
from tests.support.project import write_suite

TASK = HiddenRules()
#: The first skill knows the last topic. The best candidate forgets it, and learns all but one of the others.
KNOWN, NEVER_LEARNED = TOPICS[-1], TOPICS[-2]


def _drafts(role, system, user):
    if role == "target":
        return TASK.reply(role, system, user)
    written = {"a rule a topic": TOPICS[:-2], "two rules": TOPICS[:2], "one rule": TOPICS[:1]}
    candidates = [{"name": name, "skill": "\n".join(map(rule, topics))} for name, topics in written.items()]
    return {"diagnosis": "It knows no codes.", "candidates": candidates}


def _desk(folder, topics=(KNOWN,)):
    return write_suite(folder / "desk", hidden_rules.splits(train=3, val=2, test=7), skill(topics))


def _fails_on(word, unless=""):
    def reply(role, system, user):
        if role == "target" and word in user and not (unless and unless in system):
            raise Stopped(StopReason.BACKEND, "the target rejected the key")
        return _drafts(role, system, user)

    return reply


def as_if_real(made):
    """So that the page gives the answer that it would give of real models."""
    made.folder.write_json("result.json", {**made.result, "run_type": "live"})
    render(load_run(made.folder))
    return made.folder


def raced(folder):
    return as_if_real(train(_desk(folder), _drafts))


def out_of_budget(folder):
    """No candidate beats the first skill before the budget is spent."""
    return as_if_real(train(_desk(folder), _drafts, limits=Limits(calls=165), concurrency=1))


def stopped_on_test(folder):
    """The first skill has met every held-out item, and the best one only some."""
    reply = _fails_on("test0 about invoices", unless=rule(KNOWN))
    return as_if_real(train(_desk(folder), reply, concurrency=1))


def stopped_evaluation(folder):
    return as_if_real(evaluate(_desk(folder, TOPICS[1:]), _fails_on("invoices"), concurrency=1))


def small_folder(folder):
    return as_if_real(train(shop.write_shop(folder / "shop"), shop.models(), "train.repeats=2"))


def covered(folder):
    return as_if_real(planted.cover(folder))
