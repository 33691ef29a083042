"""What is withheld from a viewer who is limited to some DAGs, even of what concerns their own."""

from collections.abc import Iterable
from dataclasses import replace

from airflow_windsock.alerts.rulebook import Rulebook
from airflow_windsock.alerts.silences import ReasonKind
from airflow_windsock.model.events import Event
from airflow_windsock.services.explanation import Explanation
from airflow_windsock.services.explanation.deliveries import Fate
from airflow_windsock.services.explanation.rule_results import Ruling
from airflow_windsock.store.queries.alert_records import AlertRecord
from airflow_windsock.views.rule_access import visible_rules
from airflow_windsock.views.viewer import FOR_EVERYONE, Viewer

WITHHELD = "Someone who may read every DAG can see the details."


def is_whole(viewer: Viewer, alert: AlertRecord) -> bool:
    """Whether its labels alone show that the viewer may see all of it."""
    dag_id = alert.labels.get("dag_id")
    return (
        not viewer.is_limited or alert.when in FOR_EVERYONE or bool(dag_id and viewer.access.may_read(dag_id))
    )


def event(viewer: Viewer, own: Event) -> Event:
    """An event of a readable DAG can still name others."""
    waiting = tuple(filter(viewer.access.may_read, own.context.waiting_dags))
    if waiting == own.context.waiting_dags:
        return own
    return replace(own, context=replace(own.context, waiting_dags=waiting))


def fault(viewer: Viewer, text: str | None) -> str | None:
    """It can quote any rule, or a message with all the DAGs that it names."""
    return WITHHELD if text and viewer.is_limited else text


def hush_reason(viewer: Viewer, kind: ReasonKind, text: str) -> str:
    """A maintenance window, or a rule that mutes, may be named after another team's DAG."""
    if not viewer.is_limited or kind == "silence":
        return text
    return "a maintenance window" if kind == "maintenance" else "another alert"


def deliveries(viewer: Viewer, fates: Iterable[Fate]) -> list[Fate]:
    return [replace(fate, error=fault(viewer, fate.error)) for fate in fates]


def own_deliveries(viewer: Viewer, rule_name: str, own: Iterable[Event], fates: Iterable[Fate]) -> list[Fate]:
    """Of an alert that spans teams, those to whoever hears of the viewer's failures."""
    rulebook = Rulebook(viewer.policy)
    rule = rulebook.get(rule_name)
    if rule is None:
        return []
    receivers = {receiver for failure in own for receiver in rulebook.receivers(rule, failure)}
    receivers.update(rule.escalate.notify if rule.escalate else ())
    return [fate for fate in fates if fate.receiver in receivers]


def explanation(viewer: Viewer, whole: Explanation) -> Explanation:
    if not viewer.is_limited:
        return whole
    rules = viewer.policy.rules
    hidden = {rule.name for rule in rules} - {rule.name for rule in visible_rules(viewer, rules)}
    rulings = [_ruling(viewer, each) for each in whole.rules if each.concerns_dag and each.rule not in hidden]
    alert_ids = {alert.id for ruling in rulings for alert in ruling.alerts}
    messages = (fate for fate in whole.messages if fate.alert_id in alert_ids)
    return replace(whole, rules=rulings, messages=deliveries(viewer, messages))


def _ruling(viewer: Viewer, ruling: Ruling) -> Ruling:
    """The globs that do not fit are about other DAGs, and a count across DAGs tells of their failures."""
    per_dag = any(rule.name == ruling.rule and "dag_id" in rule.per for rule in viewer.policy.rules)
    return replace(
        ruling,
        failure=ruling.failure and event(viewer, ruling.failure),
        misfit=None,
        count=ruling.count if per_dag else None,
        outcomes=ruling.outcomes if per_dag else None,
        routes=tuple(route for route in ruling.routes if not route.misfit),
        silenced_then=ruling.silenced_then_kind
        and hush_reason(viewer, ruling.silenced_then_kind, ruling.silenced_then or ""),
        silenced_now=ruling.silenced_now_kind
        and hush_reason(viewer, ruling.silenced_now_kind, ruling.silenced_now or ""),
        alerts=tuple(alert for alert in ruling.alerts if is_whole(viewer, alert)),
    )
