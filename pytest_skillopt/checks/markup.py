"""Checks that the answer is XML, and has certain elements."""

from __future__ import annotations

import re
from itertools import islice
from xml.etree import ElementTree

from pytest_skillopt.checks.base import AnswerCheck, require_text
from pytest_skillopt.core.types import Check
from pytest_skillopt.formats.values import as_list

#: `contains_xml` tries this many opening tags.
_MOST_STARTS = 100


def _fault(text: str, required: list[str]) -> str:
    """Why the text is not XML with these elements, each a dotted path from the root. "" if it is."""
    if "<!ENTITY" in text:
        return "it declares entities, which are not expanded"
    try:
        root = ElementTree.fromstring(text)
    except (ElementTree.ParseError, ValueError) as error:
        return f"it is not XML ({error})"
    for path in required:
        first, *rest = path.split(".")
        found = [root] if _name(root) == first else []
        for name in rest:
            found = [child for parent in found for child in parent if _name(child) == name]
        if not found:
            return f"it lacks the element {path}"
    return ""


def _name(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


class Xml(AnswerCheck):
    """It is XML, with any elements that `value` names, such as `order.id`."""

    options = ()
    verbs = ("is", "is not")

    def validate(self, check: Check) -> None:
        for path in as_list(check.value):
            require_text(path)

    def subject(self, check: Check) -> str:
        return f"XML with the elements {', '.join(as_list(check.value))}" if check.value else "valid XML"

    def holds(self, check: Check, answer: str) -> tuple[bool, str]:
        fault = _fault(answer, as_list(check.value))
        return not fault, fault


class ContainsXml(Xml):
    """It holds such XML."""

    verbs = ("contains", "does not contain")

    def holds(self, check: Check, answer: str) -> tuple[bool, str]:
        fault = "it holds no XML element"
        for start in islice(re.finditer(r"<([^\W\d][\w:.-]*+)[^<>]*+>", answer), _MOST_STARTS):
            closing = f"</{start[1]}>"
            ends = {answer.find(closing, start.end()), answer.rfind(closing, start.end())} - {-1}
            elements = [answer[start.start() : end + len(closing)] for end in sorted(ends)]
            for element in [start[0]] if start[0].endswith("/>") else elements:
                fault = _fault(element, as_list(check.value))
                if not fault:
                    return True, ""
        return False, fault
