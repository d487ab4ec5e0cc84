"""Other tools' suites, read as they are: one folder a tool."""

from pytest_skillopt.importers.harbor.reader import HarborReader
from pytest_skillopt.importers.plugin_eval.reader import PluginEvalReader
from pytest_skillopt.importers.promptfoo.reader import PromptfooReader
from pytest_skillopt.importers.vally.reader import VallyReader
from pytest_skillopt.importers.waza.reader import WazaReader

__all__ = ["HarborReader", "PluginEvalReader", "PromptfooReader", "VallyReader", "WazaReader"]
