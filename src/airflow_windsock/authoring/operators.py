"""Provides operators that raise and clear alerts, and that add and expire silences."""

import ast
import re
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from airflow_windsock.authoring.hook import DEFAULT_CONN_ID, Match, WindsockHook
from airflow_windsock.host import task_context
from airflow_windsock.host.base_classes import BaseOperator

OperatorContext = Mapping[str, Any]

NOT_A_TRUTH_VALUE = "failing must be true or false, a count, or a list of what is wrong, not {!r:.100}."
MISSING_ARGUMENTS = (
    "SilenceOperator needs match and duration (or until), "
    "unless it is the teardown of another SilenceOperator."
)


class RaiseAlertOperator(BaseOperator):  # type: ignore[misc]
    """Raises the alert of `check` if `failing`, and else clears it. Returns whether that was stored."""

    template_fields = ("check", "failing", "message", "severity", "notify")

    def __init__(
        self,
        *,
        check: str,
        failing: Any = True,
        message: Any = "",
        severity: Any = "warning",
        notify: str | Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.check = check
        self.failing = failing
        self.message = message
        self.severity = severity
        self.notify = notify

    def execute(self, context: OperatorContext) -> bool:
        from airflow_windsock.authoring.checks import clear_alert, raise_alert

        is_failing = _truth_value(self.failing)
        if is_failing is False:
            return clear_alert(self.check, context=context)
        # A check that gave no answer has not passed.
        message = self.message if is_failing else NOT_A_TRUTH_VALUE.format(self.failing)
        notify = self.notify or ()
        return raise_alert(self.check, message, severity=self.severity, notify=notify, context=context)


def _truth_value(failing: object) -> bool | None:
    """Read `failing` as a truth value, or None. Templates give text, where "False" would count as true."""
    try:
        if isinstance(failing, str):
            text = failing.strip()
            failing = ast.literal_eval(text.capitalize() if text.isalpha() else text)
        return None if failing is None else bool(failing)
    except Exception:  # other text, or a value such as a DataFrame, which refuses to be true or false
        return None


class SilenceOperator(BaseOperator):  # type: ignore[misc]
    """Silences alerts that match `match`, for `duration` or up to `until`, and returns the silence's id.

    As the teardown of another SilenceOperator it needs none of them, and expires that one's silence instead.
    """

    template_fields = ("match", "duration", "starts_at", "until", "comment", "windsock_conn_id")

    def __init__(
        self,
        *,
        match: Match | None = None,
        duration: timedelta | str | None = None,
        starts_at: datetime | str | None = None,
        until: datetime | str | None = None,
        comment: str = "Maintenance",
        until_success: bool = False,
        windsock_conn_id: str = DEFAULT_CONN_ID,
        **kwargs: Any,
    ) -> None:
        if (match is None) != (duration is None and until is None):
            raise ValueError(MISSING_ARGUMENTS)
        super().__init__(**kwargs)
        self.match = match
        self.duration = duration
        self.starts_at = starts_at
        self.until = until
        self.comment = comment
        self.until_success = until_success
        self.windsock_conn_id = windsock_conn_id

    def with_teardown(self, task_id: str | None = None, **kwargs: Any) -> "SilenceOperator":
        """Makes this a setup task, and returns the teardown that expires its silence, for use in `with`."""
        group = self.task_group
        own_id = self.task_id.removeprefix(group.child_id(""))  # the group adds its prefix again
        inherited = {"windsock_conn_id": self.windsock_conn_id, "dag": self.dag, "task_group": group}
        teardown = SilenceOperator(task_id=task_id or f"{own_id}_lift", **inherited | kwargs)
        teardown.as_teardown(setups=self)
        return teardown

    def execute(self, context: OperatorContext) -> int | None:
        hook, ti = WindsockHook(self.windsock_conn_id), context["ti"]
        if self.is_teardown and (setups := self._silencing_setups()):
            self._expire(hook, ti, setups)
            return None
        return self._silence(hook, ti)

    def _silencing_setups(self) -> list[str]:
        setups = (task for task in self.upstream_list if task.is_setup)
        return [task.task_id for task in setups if issubclass(task.operator_class, SilenceOperator)]

    def _silence(self, hook: WindsockHook, ti: Any) -> int:
        if self.match is None:
            raise ValueError(MISSING_ARGUMENTS)
        earlier = _silences_of(hook, ti, [ti.task_id])
        silence = hook.add_silence(
            self.match,
            f"{self.comment} {_signature(ti)}",
            duration=self.duration,
            starts_at=self.starts_at,
            until=self.until,
            until_success=self.until_success,
        )
        self.log.info(
            "Silence %s lasts from %s until %s at most.",
            silence["id"],
            silence["starts_at"],
            silence["ends_at"],
        )
        for silence_id in earlier:  # only now, as a gap would release their notifications
            hook.expire_silence(silence_id)
        return int(silence["id"])

    def _expire(self, hook: WindsockHook, ti: Any, setups: list[str]) -> None:
        silence_ids = _silences_of(hook, ti, setups)
        for silence_id in silence_ids:
            hook.expire_silence(silence_id)
            self.log.info("Silence %s has ended. Its alerts that are still open are notified.", silence_id)
        if not silence_ids:
            self.log.warning("No silence of %s is active. Its duration may be too short.", ", ".join(setups))


def _signature(ti: Any) -> str:
    """Return the comment suffix that marks a silence as `ti`'s. Airflow would drop an XCom on a rerun."""
    index = task_context.map_index(ti)
    return f"({ti.dag_id}/{ti.task_id}{f'[{index}]' if index >= 0 else ''} in {ti.run_id})"


def _silences_of(hook: WindsockHook, ti: Any, task_ids: list[str]) -> list[int]:
    """Return the silences that these tasks added in `ti`'s run; if `ti` is mapped, only for its index."""
    index = task_context.map_index(ti)
    dag, run, tasks = re.escape(ti.dag_id), re.escape(ti.run_id), "|".join(map(re.escape, task_ids))
    signed = re.compile(rf"\({dag}/({tasks})(\[{index if index >= 0 else '[0-9]+'}\])? in {run}\)$")
    return [each["id"] for each in hook.list_silences() if signed.search(each["comment"])]
