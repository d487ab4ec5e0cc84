"""The keys of skillopt.yaml, with their defaults. docs/configuration.md is written from them."""

from __future__ import annotations

from pytest_skillopt.core.settings.agent import AgentSettings
from pytest_skillopt.core.settings.base import Section
from pytest_skillopt.core.settings.env import EnvSettings
from pytest_skillopt.core.settings.evaluation import EvaluationSettings
from pytest_skillopt.core.settings.models import ModelSettings
from pytest_skillopt.core.settings.training import GradientSettings, OptimizerSettings, TrainSettings


class Settings(Section):
    """The keys of skillopt.yaml."""

    model: ModelSettings = ModelSettings()
    train: TrainSettings = TrainSettings()
    gradient: GradientSettings = GradientSettings()
    optimizer: OptimizerSettings = OptimizerSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    env: EnvSettings = EnvSettings()
    agent: AgentSettings = AgentSettings()
