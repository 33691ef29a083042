"""This module parses YAML into nodes, and explains a syntax error by its most likely cause."""

import re
from typing import Any

import yaml
from yaml.reader import ReaderError

from airflow_windsock.config.problems import ConfigError, Problem

MAX_DEPTH = 20
MAX_VALUES = 50_000

NO_BREAK_SPACE = "this line has a no-break space, as pasted text often does. Use plain spaces."
_TOO_DEEP = f"this is nested more than {MAX_DEPTH} levels deep, which is the limit. Flatten it."
_TOO_MANY = (
    f"the file holds more than {MAX_VALUES:,} keys and values, which is the limit. Use globs for long lists."
)

# These make a key read as text, so YAML may fail only on the next line.
_KEY_MISTAKES = (
    (r"^ *\xa0|^[\s-]*\w+(\xa0:|:\xa0)", NO_BREAK_SPACE),
    (r"^[\s-]*\w+:[^\s/]", "a key needs a space after its colon."),
)
# What a line that YAML refused looks like, and the fix. The first match is reported.
_MISTAKES = (
    *_KEY_MISTAKES,
    (r"^ *\t|[:-] *\t|\t\s*(#|$)", "YAML does not allow a tab here. Use spaces."),
    (r"^```", "this is a Markdown fence, not YAML. Remove it, and the one that closes it."),
    (r"""[\[{][^#]*(?<!["'])\$\{""", 'inside { } or [ ], a variable needs quotes. Write "${NAME}".'),
    (
        r"(:\s|-\s|[\[,])\s*\*",
        "YAML reads a value that starts with * as an alias of an &anchor above it. "
        'Put a glob in quotes, as in "*_daily".',
    ),
    (r"[\[{][^\"']*\s#", 'YAML reads # as the start of a comment. Put the value in quotes, as in "#data".'),
    (r"(:\s|-\s|[\[,])\s*[@%`]", "YAML does not let a value start with @, % or `. Put the value in quotes."),
    (r'"[^"]*\\', "a backslash is an escape between double quotes. Use single quotes."),
    (r"""^[\s-]*\w+:\s+[^\s"'{\[][^#]*:(\s|$)""", 'a value that holds ": " needs quotes.'),
)


class _Composer(yaml.SafeLoader):
    """A YAML loader that stops as soon as a size limit is passed, before it reads the rest."""

    def __init__(self, text: str, source: str) -> None:
        super().__init__(text)
        self._source = source
        self._depth = 0
        self._values = 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        self._depth += 1
        self._values += 1
        if self._depth > MAX_DEPTH or self._values > MAX_VALUES:
            text = _TOO_DEEP if self._depth > MAX_DEPTH else _TOO_MANY
            line = parent.start_mark.line + 1 if parent else None
            raise ConfigError([Problem(self._source, line, text)])
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node


def compose(text: str, source: str) -> yaml.Node | None:
    # YAML's own errors quote the line, which may hold a secret, so none is chained or shown whole.
    try:
        return _Composer(text, source).get_single_node()
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        cause = f"this line holds the control character U+{error.character:04X}. Remove it."
    except yaml.MarkedYAMLError as error:
        line, cause = _diagnose(error, text.splitlines())
    except (ValueError, OverflowError):  # PyYAML hands a \U escape to chr() unchecked
        line, cause = None, "a backslash escape names no character. Use single quotes around the value."
    raise ConfigError([Problem(source, line, cause)])


def _diagnose(error: yaml.MarkedYAMLError, lines: list[str]) -> tuple[int, str]:
    context = error.context or ""
    # An unclosed quote or bracket, or a key without its colon, is noticed only on a later line.
    noticed_late = re.search("flow|quoted scalar|simple key", context)
    mark = error.context_mark if noticed_late else error.problem_mark
    marks = [mark for mark in (error.problem_mark, mark) if mark]
    if "single document" in context:
        return marks[0].line + 1, 'a second YAML document starts here. Remove the "---" and join the two.'
    if "duplicate anchor" in context:
        return marks[0].line + 1, "this &anchor is already defined. Give it another name."
    candidates = [(mark.line, _MISTAKES) for mark in marks]
    for index, mistakes in [*candidates, (marks[0].line - 1, _KEY_MISTAKES)]:
        line = "".join(lines[index : index + 1])[:1000]
        for pattern, cause in mistakes:
            if re.search(pattern, line):
                return index + 1, cause
    if "quoted scalar" in context:
        cause = "a quote that opens here is not closed. Close it."
    elif "flow" in context:
        cause = "a [ or { that opens here is not closed, or a comma or quotes are missing inside it."
    elif "simple key" in context:
        cause = 'this line has no colon. Write "key: value".'
    else:
        cause = (
            "this is not valid YAML. Check that the line is indented like its neighbours, that the key "
            "above ends in a colon, and that a value with punctuation is in quotes."
        )
    return marks[-1].line + 1, cause
