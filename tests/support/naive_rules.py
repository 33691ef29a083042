"""What a rule means, stated as plainly as possible and with no regard for speed."""

from fnmatch import fnmatchcase
from itertools import product

OUTCOMES = {
    "task_failed": [("task", "failed")],
    "task_retried": [("task", "retry")],
    "task_try_failed": [("task", "retry"), ("task", "failed")],
    "dag_failed": [("dag", "failed")],
}


def changes(lines, rule, until):
    """(at, change, labels, count, reason) for one rule."""
    events = []
    for line in sorted(lines, key=lambda line: line.at):
        if line.at <= until and line.identity not in [event.identity for event in events]:
            events.append(line)
    groups = {group for event in events for group in groups_of(event, rule)}
    return [change for group in groups for change in changes_of_group(events, rule, group, until)]


def changes_of_group(events, rule, group, until):
    recovery = (rule.resolve or ("recovery" if "dag_id" in rule.per else "quiet")) == "recovery"
    patience, reason = (rule.expire_after, "expired") if recovery else (rule.within, "quiet")
    alert, untaken = [], []
    for index, event in enumerate(events):
        if alert and alert[-1].at + patience <= event.at:
            yield alert[-1].at + patience, "closed", group, len(alert), reason
            alert = []
        if group in groups_of(event, rule) and alert:
            alert.append(event)
        elif group in groups_of(event, rule):
            untaken = [each for each in [*untaken, event] if each.at > event.at - rule.within]
            values = {value for each in untaken for value in each.values(rule.distinct or "dag_id")}
            if len(values if rule.distinct else untaken) >= rule.threshold:
                alert, untaken = untaken, []
                yield event.at, "opened", group, len(alert), None
        if alert and recovery and all(is_resolved(each, events[: index + 1]) for each in alert):
            yield event.at, "closed", group, len(alert), "recovered"
            alert = []
    if alert and alert[-1].at + patience <= until:
        yield alert[-1].at + patience, "closed", group, len(alert), reason


def groups_of(event, rule):
    if (event.kind, event.state) not in OUTCOMES[rule.when]:
        return []
    if (rule.match and not matches(event, rule.match)) or (rule.exclude and matches(event, rule.exclude)):
        return []
    return list(product(*[[(label, value) for value in event.values(label) or [None]] for label in rule.per]))


def matches(event, matcher):
    return all(
        any(fnmatchcase(value, glob) for value in event.values(label) for glob in globs)
        for label, globs in matcher.globs.items()
    )


def is_resolved(failure, events):
    later = range(events.index(failure) + 1, len(events))
    return any(resolves(events[index], failure, events[:index]) for index in later)


def resolves(success, failure, before):
    if success.state != "success" or success.dag_id != failure.dag_id:
        return False
    in_time = failure.run_type != "backfill" and success.run_at >= failure.run_at
    if run(success) != run(failure) and not in_time:
        return False
    if task(success) == task(failure):
        return True
    return success.kind == "dag" and not any(
        run(e) == run(success) and task(e) == task(failure) for e in before
    )


def run(event):
    return event.dag_id, event.run_id, event.run_key


def task(event):
    return event.kind, event.task_id, event.map_index
