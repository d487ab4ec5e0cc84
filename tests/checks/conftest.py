import pytest

from tests.support.suites import project_with_a_skill


@pytest.fixture
def folder(tmp_path):
    return project_with_a_skill(tmp_path)
