"""Computes an error's fingerprint: a hash that ignores ids, times and other parts that vary.

People keep fingerprints in rules and silences, so no release may change what a text gives. A better
algorithm is a new function: `fingerprint` is that of 0.1.0, and `reason_fingerprint` builds on its patterns.
"""

import re
from dataclasses import replace
from functools import lru_cache
from hashlib import sha256

from airflow_windsock.model.events import Event

CHARACTERS_AT_EACH_END = 2000
WORDS_AT_EACH_END = 40  # the middle of a long error is cut at a place that depends on its ids

_HOST = r"[a-z][a-z0-9.-]{0,200}"
_CALENDAR = (
    "(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?|Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?"
    "|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?|[AP]M"
    "|UTC|GMT|[CEW]ES?T|[CEMP][DS]T|BST|AE[DS]T|NZ[DS]T"
)
_UNIT = r"(?:[kmgt]i?b|bytes?|ms|(?:milli)?seconds?|minutes?|hours?|days?)"
_COUNTED = "attempt|column|error|file|item|record|result|row|task|test|time"
# A code says which error it is, as a word does.
_CODE = (
    r"(?:\b(?:exit(?:ed with)?|return|status|error)[ _]?(?:code|status)(?: is)?[ :=]{1,3}|\bHTTP(?: Error)? "
    r"|\bAn error occurred \(|\bORA-)(?P<code>-?\d{1,5})\b"
    r"|\b(?P<http_code>[45]\d\d)(?= (?:Client|Server) Error)"
)
_REST = r"""[^\s'"`,()<>]"""  # of a path or an address
_UNSPACED = r"\u3040-\u9fff"  # in Chinese and Japanese, no space parts a number from the words around it
_WORD = re.compile(rf"[{_UNSPACED}]+|[^\W_{_UNSPACED}]+")
_NOISE = re.compile(
    r"\n\[… [^\n]{0,40}left out …\]\n(?:[^\n]{0,300}(?=\n))?"  # a cut, and the broken line after it
    r"|\n\t(?:at\b|a(?=\n)|\.\.\.)[^\n]*"  # Java's frames, which would crowd out its "Caused by"
    r"|(?<=\)=)\([^\n]{0,500}\)|(?<=Failing row contains )\([^\n]*"  # the data that PostgreSQL refused
    r"|\bip(?:-\d{1,3}){4}\b"  # AWS names a host for its address
    r"|(?<![a-z0-9])tmp[a-z0-9_]{8}\b"  # from `tempfile`
)
# The first to match at a position wins, and only its group is kept. Repeats that can fail are bounded.
_PARTS = re.compile(
    "|".join(
        [
            r"^(?P<type>[\w.]{1,200}(?:Error|Exception)\b|(?-i:[A-Z](?=\w{0,9}[a-z]{3})[^\W_]{1,200})(?=: ))",
            _CODE,
            r"""\b(?:module named|import name|attribute|conn_id) ['"`](?P<name>[\w.-]{1,200})""",
            rf"\b[a-z][a-z0-9+]{{0,30}}://(?:[^\s/@]{{0,200}}@)?(?P<host>{_HOST})?{_REST}*",
            rf"(?:\b[a-z]:\\|(?<![a-z0-9_.-])[a-z0-9_.-]{{0,100}}[/@]){_REST}*",  # a path or a mail address
            rf"\b[a-z_]{{1,30}}__\d{{4}}-{_REST}*",  # a run's id
            r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b",
            r"(?<![\w:])(?:[0-9a-f]{0,4}:){2,7}[0-9a-f]{1,4}\b",  # IPv6, or a time of day
            rf"\b(?:request.?)?id[:=] ?{_REST}+",
            # Airflow ends a pod's name with eight random characters, and Kubernetes with five but no vowel.
            r"""\bpods? ['"]?(?P<pod>[a-z0-9-]{1,200})-(?:[a-z0-9]{8}|[b-df-hj-np-tv-z0-9]{5})\b""",
            r"""\b(?:host(?:name)?|server(?: at| on)?|(?:connect\w{0,3}|refused) (?:to|by))[ =:'"]{1,3}"""
            rf"(?!server\b|host\b|[\w+]{{1,30}}://)(?P<named_host>{_HOST})",
            rf"(?<![\w.-])(?P<host_of_port>{_HOST}):\d{{2,5}}\b(?!:\d)",
            r"""['"`](?![a-f]*\d)(?P<key>[a-z_]{1,100})\d+['"`]""",
            rf"\b(?-i:{_CALENDAR})\b",
            rf"(?:(?<=\d )|(?<=\d\. )){_UNIT}\b",
            rf"\b(?P<counted>{_COUNTED})s\b",
            r"(?<![a-z0-9])(?P<term>s3|ec2|k8s|(?:u?int|float|datetime)(?:8|16|32|64))(?![a-z0-9])",
            rf"(?P<word>{_WORD.pattern})",
        ]
    ),
    re.IGNORECASE,
)
_KEPT_WHOLE = ("type", "code", "http_code", "term")
_VARIES = re.compile(r"\d|^[a-f]{8,}$")
_VARIES_IN_A_NAME = re.compile(r"\d{3}|\d[a-z]+\d")  # db1 and db2 are two hosts, or two Connections

# What `reason_fingerprint` leaves out as well: the data that was refused, the statement, and random ids.
_VALUE = r"""(?:'[^\n]{0,300}?'(?!\w)|"[^\n]{0,300}?"(?!\w))"""
_BEFORE_A_VALUE = (
    r"\b(?:with base \d\d?:|to float:|invalid input (?:syntax|value) for [\w .]{1,60}:|isoformat string:"
    r"|time data|duplicate entry|parse string|convert(?: string)?|(?<!default )value:?)"
)
_DATA = re.compile(
    rf"(?P<before>{_BEFORE_A_VALUE}) b?{_VALUE}"
    r"|(?<=string format: )[^\n]{1,300}|\bBad \w{1,20} value: [^\n;]{1,300}"  # dateutil, BigQuery
    r"|(?<=duplicate key value is )\([^\n]{0,500}?\)|(?<=dup key: )\{[^\n]{0,500}\}"  # SQL Server, MongoDB
    r"|\breq_[a-z0-9]{10,60}\b"
    rf"|{_VALUE}(?= is not (?:a valid|recognized|in list))"
    r"|(?<=input_value=)[^\n]{0,300}?(?=, input_type=)"  # pydantic
    r"|^(?:LINE \d+|CONTEXT|HTTP response headers): [^\n]*"
    r"|\b(?:job|query|trace|correlation|session|run)[ _-]?id[:=] ?[^\s,)]+"
    r"|(?<![\w.])/(?:var/)?tmp/[^\s/]{1,200}(?=/)",
    re.IGNORECASE | re.MULTILINE,
)
_ABOUT_A_FILE = re.compile(
    r"no such (?:file|key)|not ?found|does not exist|permission ?(?:denied|error)|access ?denied|a directory",
    re.IGNORECASE,
)
# What it keeps as well, tried before `_PARTS`: more codes, and names in which a digit counts.
_NAMED = (
    "relation|table|view|column|identifier|object|schema|database|dataset|bucket|topic|queue|model|test|seed"
)
_MORE_PARTS = [
    r"(?:\b(?:(?:exit |return )?code|status|signal|sqlstate|errno|response|http/[\d.]{1,3}"
    r"|(?:server )?(?:returned|replied|answered|responded)(?: with)?)"
    r"""|statuscode|status_code|exit_code)['"]?(?: is| of)?[ :=\[(]{1,3}"""
    r"(?P<status>-?\d{1,5})\b(?![.:-]\d| rows)",
    # A number that opens the message, as an HTTP status or a database's code does.
    r"(?<=[a-z]: )(?:(?P<leading_status>[45]\d\d)(?=[:,](?!\d)|$| (?-i:[A-Z]))"
    r"|\((?P<leading_code>\d{3,5})[,)])",
    r"\b(?:[a-z]{0,40}error '?|too many (?=\d{3} error))(?P<quoted_status>[45]\d\d)\b(?![.:,-]\d| rows)",
    r"\b(?P<database_code>\d{4,6})(?= \([0-9A-Z]{5}\))",  # before its SQLSTATE, in MySQL and Snowflake
    r"\bSystemExit: (?P<exit_code>-?\d{1,3})\b",
    r"(?<=[a-z][._-])(?P<version>v\d{1,2})\b",
    r"\bCommand '(?:\[')?(?:/[\w./-]{0,300}/)(?P<program>[\w.-]{1,100})",
    rf"""\b(?P<numbered>(?:{_NAMED}):? ['"`]?[a-z_][\w.:"`-]{{0,200}})""",
    rf"""(?<![^\s'"`(\[=])(?:{_REST}{{0,300}}/)?(?P<script>[\w.-]{{1,100}}\.(?:sh|py|sql|jar|rb|pl))\b""",
]
_PATH = rf"""(?<![^\s'"`(\[=])(?!https?:)(?P<path>[\w.~:-]{{0,100}}/{_REST}{{1,500}})"""
_REASON_PARTS = re.compile("|".join([*_MORE_PARTS, _PARTS.pattern]), re.IGNORECASE)
_REASON_PARTS_WITH_PATHS = re.compile("|".join([*_MORE_PARTS, _PATH, _PARTS.pattern]), re.IGNORECASE)
_CODES = (
    *_KEPT_WHOLE,
    "version",
    "status",
    "leading_status",
    "leading_code",
    "quoted_status",
    "database_code",
    "exit_code",
)
_VARIES_IN_AN_IDENTIFIER = re.compile(r"^\d|\d{3}|\d[a-z]+\d|^[a-f]{8,}$")  # orders_v2, but not staging_7
_VARYING_SEGMENT = re.compile(r"(?<![^/])(?:[^/=]*=|[a-z_]+__\d{4}-)[^/]*")  # a partition, or a run's id


def fingerprint(error: str | None, error_type: str | None, cause: str | None) -> str:
    """Returns twelve hexadecimal digits. A failure without a text is identified by its cause and type."""
    if not error:
        return _hash(f"{cause or 'unknown'}/{error_type or ''}")
    return _of_text(_both_ends(error))


def reason_fingerprint(text: str | None, error_type: str | None, cause: str | None) -> str:
    """Returns the fingerprint of a reason's key or, where no reason was found, for the error.

    Most plain errors get the same as from `fingerprint`.
    """
    return _of_reason(_both_ends(text)) if text else fingerprint(None, error_type, cause)


def fingerprinted(event: Event, key: str | None = None) -> Event:
    """Returns the event with a cause and fingerprints, if it is a failure that lacks them.

    `key` is the text that identifies the failure, where that is not its error.
    """
    if not event.is_failure or (event.cause and event.fingerprint):
        return event
    if event.fingerprint:
        return replace(event, cause="unknown")
    return replace(
        event,
        cause=event.cause or "unknown",
        fingerprint=reason_fingerprint(key or event.error, event.error_type, event.cause),
        legacy_fingerprint=fingerprint(event.error, event.error_type, event.cause),
    )


def _both_ends(error: str) -> str:
    error = error.partition("\n[SQL: ")[0]  # SQLAlchemy appends the statement and its parameters
    if len(error) > 2 * CHARACTERS_AT_EACH_END:
        error = f"{error[:CHARACTERS_AT_EACH_END]}\n[… left out …]\n{error[-CHARACTERS_AT_EACH_END:]}"
    return error


@lru_cache(maxsize=1024)
def _of_reason(text: str) -> str:
    text = _DATA.sub(lambda data: f"{data['before'] or ''} ", _NOISE.sub(" ", text))
    # Which file is missing matters. Which file met a full disk does not.
    parts = _REASON_PARTS_WITH_PATHS if _ABOUT_A_FILE.search(text) else _REASON_PARTS
    words = [word for part in parts.finditer(text) for word in _stable_words(part)]
    del words[WORDS_AT_EACH_END:-WORDS_AT_EACH_END]
    return _hash(" ".join(words))


def _stable_words(part: re.Match[str]) -> list[str]:
    if not (kind := part.lastgroup):
        return []
    text = part[kind].lower()
    if kind in _CODES:
        return [text]
    if kind == "path":
        text, varies = _VARYING_SEGMENT.sub("", text), _VARIES
    elif kind in ("numbered", "script", "program"):
        varies = _VARIES_IN_AN_IDENTIFIER
    else:
        varies = _VARIES_IN_A_NAME if "host" in kind or kind == "name" else _VARIES
    return [word for word in _WORD.findall(text) if not varies.search(word)]


@lru_cache(maxsize=1024)
def _of_text(error: str) -> str:
    words: list[str] = []
    for part in _PARTS.finditer(_NOISE.sub(" ", error)):
        if part.lastgroup in _KEPT_WHOLE:
            words.append(part[part.lastgroup].lower())
        elif part.lastgroup:
            varies = _VARIES_IN_A_NAME if "host" in part.lastgroup or part.lastgroup == "name" else _VARIES
            words += (word for word in _WORD.findall(part[part.lastgroup].lower()) if not varies.search(word))
    del words[WORDS_AT_EACH_END:-WORDS_AT_EACH_END]
    return _hash(" ".join(words))


def _hash(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:12]
