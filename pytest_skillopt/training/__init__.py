"""Looking for a better skill, and judging it on items that the search never saw."""

from pytest_skillopt.training.job import judge_picked, train
from pytest_skillopt.training.judge import Judge
from pytest_skillopt.training.must_pass import must_pass_items
from pytest_skillopt.training.plan import plan_training, with_picked, with_search
from pytest_skillopt.training.search import Search, estimate_of, sizes_of
from pytest_skillopt.training.searches.race import RaceSearch
from pytest_skillopt.training.searches.skillopt import SkillOptSearch
from pytest_skillopt.training.stages.optimizer import Optimizer, edits_in
from pytest_skillopt.training.work import Estimate, Work, last_pass_work

SEARCHES = {"race": RaceSearch(), "skillopt": SkillOptSearch()}

__all__ = [
    "SEARCHES",
    "Estimate",
    "Judge",
    "Optimizer",
    "Search",
    "Work",
    "edits_in",
    "estimate_of",
    "judge_picked",
    "last_pass_work",
    "must_pass_items",
    "plan_training",
    "sizes_of",
    "train",
    "with_picked",
    "with_search",
]
