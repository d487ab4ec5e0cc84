"""The built-in checks on an answer. Each also comes as not_NAME."""

from __future__ import annotations

from pytest_skillopt.checks.base import AnswerCheck, Not
from pytest_skillopt.checks.markup import ContainsXml, Xml
from pytest_skillopt.checks.measures import Length, Number
from pytest_skillopt.checks.patterns import Regex
from pytest_skillopt.checks.structured import ContainsJson, Json, JsonSchema
from pytest_skillopt.checks.wording import Contains, ContainsAll, ContainsAny, EndsWith, Equals, Levenshtein, StartsWith

_POSITIVE: dict[str, AnswerCheck] = {
    "contains": Contains(),
    "contains_all": ContainsAll(),
    "contains_any": ContainsAny(),
    "equals": Equals(),
    "starts_with": StartsWith(),
    "ends_with": EndsWith(),
    "levenshtein": Levenshtein(),
    "regex": Regex(),
    "json": Json(),
    "contains_json": ContainsJson(),
    "json_schema": JsonSchema(),
    "xml": Xml(),
    "contains_xml": ContainsXml(),
    "number": Number(),
    "length": Length(),
}
ANSWER_CHECKS = _POSITIVE | {f"not_{name}": Not(kind) for name, kind in _POSITIVE.items()}
