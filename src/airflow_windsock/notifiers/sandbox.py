"""This module runs a user's Jinja template in bounded time and memory.

Jinja's own sandbox keeps Python out of reach, but not `"x" * 10**10` or endless loops. So a template may use
only the parts of the language that cannot multiply their input, and its loops and output are counted.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import count
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

MAX_SOURCE = 4000
MAX_OUTPUT = 20_000
MAX_ITERATIONS = 200  # of all loops together

_FILTERS = ("capitalize", "default", "first", "join", "last", "length", "lower", "trim", "truncate", "upper")
_ALLOWED = (
    *(nodes.Output, nodes.If, nodes.For, nodes.CondExpr, nodes.TemplateData, nodes.Const, nodes.Keyword),
    *(nodes.Name, nodes.Getattr, nodes.Getitem, nodes.Slice, nodes.Filter, nodes.Test),
    *(nodes.Compare, nodes.Operand, nodes.And, nodes.Or, nodes.Not, nodes.Neg, nodes.Sub),
)
_ITERATIONS = "loop iterations"  # no template can write this name


class TemplateError(ValueError):
    """A template is not valid, or failed to render."""


class _Missing(jinja2.StrictUndefined):
    """An undefined value that raises when it is printed, but is false in `{% if error %}`."""

    def __bool__(self) -> bool:  # type: ignore[override]
        return False


def _join(items: Iterable[object], separator: str = "") -> str:
    if isinstance(items, str):  # joined letter by letter, again and again, a text could take hours
        return items
    return _bounded(f"{separator if index else ''}{item}" for index, item in enumerate(items))


@jinja2.pass_context
def _counted(context: Context, items: Iterable[object]) -> Iterator[object]:
    for item in items:
        if next(context[_ITERATIONS]) >= MAX_ITERATIONS:
            raise TemplateError(f"its loops run more than {MAX_ITERATIONS} times")
        yield item


def _bounded(parts: Iterable[str]) -> str:
    text = ""
    for part in parts:
        text += part
        if len(text) > MAX_OUTPUT:
            raise TemplateError(f"it gives more than {MAX_OUTPUT:,} characters")
    return text


_JINJA = ImmutableSandboxedEnvironment(undefined=_Missing, trim_blocks=True, lstrip_blocks=True)
_JINJA.globals.clear()
_JINJA.filters.update({"join": _join, _ITERATIONS: _counted})


@lru_cache(maxsize=256)
def compiled(source: str) -> jinja2.Template:
    """Returns the compiled template. Raises `TemplateError` with the cause and the fix."""
    if len(source) > MAX_SOURCE:
        raise TemplateError(f"a template has at most {MAX_SOURCE:,} characters. Shorten it")
    try:
        tree = _JINJA.parse(source)
        for node in tree.find_all(nodes.Node):
            _refuse_unsafe(node)
        for loop in list(tree.find_all(nodes.For)):
            loop.iter = nodes.Filter(loop.iter, _ITERATIONS, [], [], None, None, lineno=loop.lineno)
        return _JINJA.from_string(tree.set_environment(_JINJA))  # type: ignore[arg-type]
    except jinja2.TemplateSyntaxError as error:
        raise TemplateError(f"line {error.lineno} of the template is not Jinja: {error.message}") from None
    except (RecursionError, SyntaxError):
        raise TemplateError("the template is nested too deeply. Simplify it") from None


def _refuse_unsafe(node: nodes.Node) -> None:
    place = f"line {node.lineno} of the template"
    if isinstance(node, nodes.Test) and node.name not in _JINJA.tests:
        raise TemplateError(f'{place} has "is {node.name}", which Jinja does not know. Correct it')
    if isinstance(node, nodes.Filter) and node.name not in _FILTERS:
        raise TemplateError(f'{place} has the filter "{node.name}". Use one of {", ".join(_FILTERS)}')
    # These tests use %, which also formats a string to any width.
    is_arithmetic = isinstance(node, nodes.Test) and node.name in ("odd", "even", "divisibleby")
    is_plain_list = isinstance(node, nodes.List) and all(isinstance(item, nodes.Const) for item in node.items)
    if is_arithmetic or not (is_plain_list or isinstance(node, _ALLOWED)):
        hint = "Use values, filters, if and for"
        raise TemplateError(f"{place} has a call, an operator or a statement that is not allowed. {hint}")


def render(source: str, values: Mapping[str, Any]) -> str:
    """Returns the template's output for these values. Raises `TemplateError`."""
    try:
        return _bounded(compiled(source).generate({**values, _ITERATIONS: count()}))
    except TemplateError:
        raise
    except Exception as error:
        raise TemplateError(f"{type(error).__name__}: {error}") from None
