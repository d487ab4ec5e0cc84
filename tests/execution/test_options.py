"""Where runs go."""

from pathlib import Path

from pytest_skillopt import envs
from pytest_skillopt.execution.options import Options


def test_runs_of_a_built_in_skill_go_to_the_users_project(tmp_path):
    (tmp_path / ".git").mkdir()
    built_in = Path(envs.__file__).resolve().parent / "skills"
    assert Options(tmp_path, root_is_guessed=True).output_for(built_in) == tmp_path / "outputs"
