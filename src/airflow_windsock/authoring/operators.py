"""Operators that raise and clear alerts, and that make and lift silences."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from airflow_windsock.authoring.hook import DEFAULT_CONN_ID, Match, WindsockHook
from airflow_windsock.host import task_context
from airflow_windsock.host.bases import BaseOperator

Context = Mapping[str, Any]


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

    def execute(self, context: Context) -> bool:
        from airflow_windsock.authoring.checks import clear_alert, raise_alert

        if not _is_true(self.failing):
            return clear_alert(self.check, context=context)
        notify = self.notify or ()
        return raise_alert(self.check, self.message, severity=self.severity, notify=notify, context=context)


def _is_true(failing: object) -> bool:
    """A template gives text, in which "False" would be true. A missing value must not clear an alert."""
    if isinstance(failing, str):
        word = failing.strip().lower()
        failing = int(word) if word.isdecimal() else {"true": True, "false": False}.get(word)
    if failing is None:
        raise ValueError("failing must be true or false, a count, or a list of what is wrong.")
    return bool(failing)


class SilenceOperator(BaseOperator):  # type: ignore[misc]
    """Silences what fits `match`, for `duration` at most. Returns the silence's id."""

    template_fields = ("match", "duration", "comment", "windsock_conn_id")

    def __init__(
        self,
        *,
        match: Match,
        duration: timedelta | str,
        comment: str = "Maintenance",
        until_success: bool = False,
        windsock_conn_id: str = DEFAULT_CONN_ID,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.match = match
        self.duration = duration
        self.comment = comment
        self.until_success = until_success
        self.windsock_conn_id = windsock_conn_id

    def with_teardown(self, task_id: str | None = None, **kwargs: Any) -> "ExpireSilenceOperator":
        """Makes this a setup task, and returns the teardown that lifts its silence, for use in `with`."""
        group = self.task_group
        own_id = self.task_id.removeprefix(group.child_id(""))  # the group adds its prefix again
        teardown = ExpireSilenceOperator(
            task_id=task_id or f"{own_id}_lift",
            silence_id=self.output,
            windsock_conn_id=self.windsock_conn_id,
            dag=self.dag,
            task_group=group,
            **kwargs,
        )
        teardown.as_teardown(setups=self)
        return teardown

    def execute(self, context: Context) -> int:
        hook, ti = WindsockHook(self.windsock_conn_id), context["ti"]
        index = task_context.map_index(ti)
        # Airflow drops a task's XComs when it runs again, so an earlier try's silence is known only by this.
        signature = f"({ti.dag_id}.{ti.task_id}{f'[{index}]' if index >= 0 else ''} in {ti.run_id})"
        earlier = [each["id"] for each in hook.list_silences() if each["comment"].endswith(signature)]
        silence = hook.add_silence(
            self.match,
            f"{self.comment} {signature}",
            duration=self.duration,
            until_success=self.until_success,
        )
        self.log.info("Silence %s lasts until %s at most.", silence["id"], silence["ends_at"])
        for silence_id in earlier:  # only now, as a gap would let out what they hold back
            hook.expire_silence(silence_id)
        return int(silence["id"])


class ExpireSilenceOperator(BaseOperator):  # type: ignore[misc]
    """Lifts one silence, unless it has ended already."""

    template_fields = ("silence_id", "windsock_conn_id")

    def __init__(self, *, silence_id: Any, windsock_conn_id: str = DEFAULT_CONN_ID, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.silence_id = silence_id
        self.windsock_conn_id = windsock_conn_id

    def execute(self, context: Context) -> None:
        if self.silence_id is None:  # as when someone marked the setup successful
            self.log.warning("There is no silence to lift, as its task returned no id.")
        elif WindsockHook(self.windsock_conn_id).expire_silence(self.silence_id):
            self.log.info("Silence %s is lifted. What it held back is told, if still open.", self.silence_id)
        else:
            self.log.warning("Silence %s had ended already. Its duration may be too short.", self.silence_id)
