"""Mocked tools and commands: one declaration, answered in this process for whichever agent calls."""

from pytest_skillopt.agents.mocks.answering import MOCKS, Mock, MockReply, Mocks, mocks_of, name_of, schema_of
from pytest_skillopt.agents.mocks.serving import SERVER_NAME, Served, serve

__all__ = ["MOCKS", "SERVER_NAME", "Mock", "MockReply", "Mocks", "Served", "mocks_of", "name_of", "schema_of", "serve"]
