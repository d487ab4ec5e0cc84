"""Nunjucks templates, rendered in Jinja2's sandbox. What the two would render differently is refused."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import lru_cache, partial
from typing import Any

from jinja2 import Template, TemplateError, TemplateSyntaxError, Undefined, nodes
from jinja2.ext import Extension
from jinja2.lexer import Token, TokenStream
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from pytest_skillopt.core import limits
from pytest_skillopt.core.errors import Unrunnable
from pytest_skillopt.formats import javascript_values as js

_SHARED_NODES = (
    *(nodes.Template, nodes.Output, nodes.TemplateData, nodes.If, nodes.For, nodes.Assign, nodes.AssignBlock),
    *(nodes.Name, nodes.Const, nodes.List, nodes.Tuple, nodes.Dict, nodes.Pair, nodes.Getattr, nodes.Getitem),
    *(nodes.CondExpr, nodes.Compare, nodes.Operand, nodes.BinExpr, nodes.UnaryExpr, nodes.Concat),
    *(nodes.Call, nodes.Filter, nodes.FilterBlock, nodes.Test),
)
_TESTS = ("defined", "undefined", "string", "number", "odd", "even", "divisibleby", "mapping")
_LOOP_KEYS = ("index", "index0", "revindex", "revindex0", "first", "last", "length")
#: The name of what counts a rendering's loop steps.
_STEPS = "__loop_steps"


class NotATemplate(Unrunnable):
    """The text has tags, but they are not well formed."""


class _Spellings(Extension):
    """Nunjucks also writes `elif` as `elseif`, and `==` as `===`."""

    def filter_stream(self, stream: TokenStream) -> Iterator[Token]:
        previous = ""
        for token in stream:
            if previous == "block_begin" and token.test("name:elseif"):
                yield token._replace(value="elif")
            elif not (token.type == "assign" and previous in ("eq", "ne")):
                yield token
            previous = token.type


class _Sandbox(ImmutableSandboxedEnvironment):
    """A template reaches a value's keys, its length and `js.METHODS`, and no attribute of Python's."""

    intercepted_binops = frozenset(("+", "-", "*", "/", "//", "%", "**"))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        return js.calculated(operator, left, right)

    def getattr(self, obj: Any, attribute: str) -> Any:
        return self.getitem(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(obj, Mapping):
            return obj.get(js.printed(argument), Undefined())
        if isinstance(obj, LoopContext) and argument in _LOOP_KEYS:
            return getattr(obj, argument)
        if isinstance(obj, str | list):
            if argument == "length":
                return len(obj)
            if isinstance(argument, int) and 0 <= argument < len(obj):
                return obj[argument]
            if argument in js.METHODS:
                return partial(js.METHODS[argument], obj)
        return Undefined()


def _range(*bounds: int) -> Any:
    numbers = range(*bounds)
    return js.from_data(list(numbers[: limits.TEMPLATE_STEPS + 1]))


_SANDBOX = _Sandbox(extensions=[_Spellings], finalize=js.printed, keep_trailing_newline=True, optimized=False)
_SANDBOX.filters = {**js.FILTERS, "_compared": js.compared}
_SANDBOX.globals = {"range": _range}


class _AsJavaScript(NodeTransformer):
    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        if not isinstance(node, _SHARED_NODES):
            raise Unrunnable(f"the template uses a {type(node).__name__.lower()}, which is not rendered here")
        if isinstance(node, nodes.Filter) and node.name not in js.FILTERS:
            raise Unrunnable(f"the template uses the filter {node.name}, which is not available here")
        if isinstance(node, nodes.Test) and node.name not in _TESTS:
            raise Unrunnable(f"the template uses the test {node.name}, which is not available here")
        return super().generic_visit(node)

    def visit_Compare(self, node: nodes.Compare) -> nodes.Node:
        self.generic_visit(node)
        left = node.expr
        for operand in node.ops:
            left = nodes.Filter(left, "_compared", [nodes.Const(operand.op), operand.expr], [], None, None)
        return left

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        self.generic_visit(node)
        return nodes.Filter(nodes.List(node.nodes), "join", [], [], None, None)

    def visit_For(self, node: nodes.For) -> nodes.Node:
        if node.test or node.recursive:
            raise Unrunnable("the template's loop has a condition, which Nunjucks reads otherwise")
        self.generic_visit(node)
        in_pairs = nodes.Const(isinstance(node.target, nodes.Tuple))
        node.iter = nodes.Call(nodes.Name(_STEPS, "load"), [node.iter, in_pairs], [], None, None)
        return node


class _Steps:
    def __init__(self) -> None:
        self._taken = 0

    def __call__(self, values: Any, in_pairs: bool) -> list[Any]:
        if isinstance(values, Mapping):
            values = list(values.items()) if in_pairs else []
        self._taken += len(values or ()) + 1
        if self._taken > limits.TEMPLATE_STEPS:
            raise Unrunnable(f"the template's loops are over the limit of {limits.TEMPLATE_STEPS:,} steps")
        return list(values or ())


def _set_in(node: nodes.Node) -> list[str]:
    targets = (each.target for each in node.find_all((nodes.Assign, nodes.AssignBlock)))  # type: ignore[attr-defined]
    return [target.name for target in targets if isinstance(target, nodes.Name)]


@lru_cache(maxsize=1024)
def _compiled(text: str) -> tuple[Template, frozenset[str]]:
    try:
        tree = _SANDBOX.parse(text)
        names = list(tree.find_all(nodes.Name))
        given = {name.name for name in names if name.ctx == "load"} - {n.name for n in names if n.ctx != "load"}
        everywhere = _set_in(tree)
        for loop in tree.find_all(nodes.For):
            inside = _set_in(loop)
            if any(everywhere.count(name) > inside.count(name) for name in inside):
                raise Unrunnable("the template's loop sets a name from outside it, which is not rendered here")
        tree = _AsJavaScript().visit(tree).set_lineno(1).set_environment(_SANDBOX)
        return _SANDBOX.from_string(tree), frozenset(given - {"loop", "range", "null"})
    except TemplateSyntaxError as error:
        raise NotATemplate(f"line {error.lineno} of the template cannot be read: {error.message}") from None
    except (RecursionError, SyntaxError):
        raise Unrunnable("the template is nested too deeply") from None


def has_tags(text: str) -> bool:
    return "{{" in text or "{%" in text or "{#" in text


def names_in(text: str) -> frozenset[str]:
    """The names that the template takes from outside."""
    return _compiled(text)[1] if has_tags(text) else frozenset()


def render(text: str, variables: Mapping[str, Any]) -> str:
    if not has_tags(text):
        return text
    template, _ = _compiled(text)
    context = {name: js.from_data(value) for name, value in variables.items()}
    parts, size = [], 0
    try:
        for part in template.generate({**context, _STEPS: _Steps()}):
            size += len(part)
            js.require_room(size)
            parts.append(part)
    except js.TooLong:
        raise
    except (TemplateError, TypeError, ValueError, LookupError, AttributeError, ArithmeticError) as error:
        raise Unrunnable(f"the template cannot be rendered here ({error})") from None
    return "".join(parts)
