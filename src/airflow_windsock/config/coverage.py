"""Which routes take which alerts, as far as that can be known before anything fails."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from airflow_windsock.alerts.conditions.kinds import KINDS, WITHOUT_A_DAG
from airflow_windsock.alerts.matching import AlertLabel, Matcher
from airflow_windsock.alerts.policy import Policy, Route
from airflow_windsock.alerts.rulebook import CHECK_RULES
from airflow_windsock.alerts.rules import OUTCOMES, Rule
from airflow_windsock.base.suggestions import quoted, suggest
from airflow_windsock.model.dags import Dag
from airflow_windsock.model.events import DAG_LABELS, LABELS, TASK_LABELS

_MOST_NAMED = 10
_CATCH_ALL = 'Add a last route with no "match".'


class _Prospect:
    """The alerts that a rule may come to open, for one DAG or for any."""

    def __init__(self, rule: Rule, dag: Dag | None = None) -> None:
        self.rule = rule
        self._known: dict[str, tuple[str, ...]] = {"rule": (rule.name,), "severity": (rule.severity,)}
        if dag:
            self._known |= {"dag_id": (dag.dag_id,), "owner": dag.owners, "tag": dag.tags}
        if rule.when != "check_failed":
            self._known["check"] = ()
        if kind := KINDS.get(rule.when):
            self._known |= {label: () for label in (*DAG_LABELS, *TASK_LABELS) if label not in kind.labels}
        elif rule.is_counting and OUTCOMES[rule.when][0] == "dag":
            self._known |= dict.fromkeys(TASK_LABELS, ())
        self._unknown = set(LABELS) - set(self._known)

    def values(self, label: AlertLabel) -> tuple[str, ...]:
        return self._known.get(label, ())

    def may_match(self, match: Matcher | None) -> bool:
        return match is None or match.matches(self, ignoring=self._unknown)

    def must_fit(self, match: Matcher | None, given: Matcher | None = None) -> bool:
        """Whether all of them fit, or all of those that fit `given`."""
        if match is None:
            return True
        facts = [fact.globs for fact in (self.rule.match, given) if fact]
        return self.may_match(match) and all(
            any(label in fact and _includes(globs, fact[label]) for fact in facts)
            for label, globs in match.globs.items()
            if label in self._unknown
        )


def depends_on_dags(policy: Policy) -> bool:
    """Whether it takes the list of DAGs to know that each one's alerts reach somebody."""
    rules = [rule for rule in policy.rules if rule.when not in WITHOUT_A_DAG]
    return bool(rules) and (
        all(rule.match for rule in rules) or any(_has_gaps(policy, rule) for rule in rules)
    )


def uncovered(policy: Policy, dags: Sequence[Dag]) -> Iterator[str]:
    """Warnings of alerts that would reach nobody. A route with `notify: []` says that this is meant."""
    for rule in policy.rules:
        if _has_gaps(policy, rule):
            yield from (f"rule {quoted(rule.name)} {gap}" for gap in _gaps(policy, rule, dags))
    rules = [rule for rule in policy.rules if rule.when not in WITHOUT_A_DAG]
    unwatched = [dag for dag in dags if not any(_Prospect(rule, dag).may_match(rule.match) for rule in rules)]
    if rules and unwatched:
        yield f'no rule matches {_named(unwatched)}. Add a rule with no "match".'


def unreachable(policy: Policy) -> Iterator[str]:
    """Warnings of routes that no alert can come to."""
    prospects = [_Prospect(rule) for rule in policy.rules if not rule.notify]
    checks = [_Prospect(rule) for rule in CHECK_RULES.values()]
    if not prospects and not any(map(_is_for_checks, policy.routes)):
        if policy.routes and policy.rules:
            yield (
                'the routes are never used, as every rule has its own "notify". Remove that from a rule. '
                'A route that is meant for raised alerts says so with "check".'
            )
        return
    for index, route in enumerate(policy.routes):
        candidates = prospects + checks if _is_for_checks(route) else prospects
        fitting = [prospect for prospect in candidates if prospect.may_match(route.match)]
        takers = [_first_taker(policy.routes[:index], prospect, route.match) for prospect in fitting]
        if not fitting:
            hint = misspelt_rule(policy, route.match) or 'Check its "match".'
            yield f'route {index + 1} is never used: it fits no rule that is without "notify". {hint}'
        elif all(takers):
            yield (
                f"route {index + 1} is never reached: route {takers[0]} takes its alerts first. "
                f'Move it up, or give route {takers[0]} "continue: true".'
            )


def misspelt_rule(policy: Policy, match: Matcher | None) -> str | None:
    names = [rule.name for rule in policy.rules]
    for glob in match.globs.get("rule", ()) if match else ():
        if not any(fnmatchcase(name, glob) for name in names) and not _names_checks(glob):
            return f"No rule is named {quoted(glob)}. {suggest(glob, names)}"
    return None


def _is_for_checks(route: Route) -> bool:
    """Any route may take a raised alert, but few DAGs raise any, so only one that says so counts."""
    globs = route.match.globs if route.match else {}
    return "check" in globs or any(map(_names_checks, globs.get("rule", ())))


def _names_checks(glob: str) -> bool:
    return any(fnmatchcase(rule.name, glob) for rule in CHECK_RULES.values())


def _has_gaps(policy: Policy, rule: Rule) -> bool:
    prospect = _Prospect(rule)
    return not rule.notify and not any(prospect.must_fit(route.match) for route in policy.routes)


def _gaps(policy: Policy, rule: Rule, dags: Sequence[Dag]) -> Iterator[str]:
    any_dag = _Prospect(rule)
    matches = [route.match for route in policy.routes if any_dag.may_match(route.match)]
    if not matches:
        yield 'tells nobody. Add "notify", or a route that fits it.'
        return
    if rule.when in WITHOUT_A_DAG:
        yield f"has a route for only some of its alerts. {_CATCH_ALL}"
        return
    lost, at_risk = [], []
    for dag in dags:
        prospect = _Prospect(rule, dag)
        if not prospect.may_match(rule.match) or (rule.exclude and prospect.must_fit(rule.exclude)):
            continue
        if not any(map(prospect.may_match, matches)):
            lost.append(dag)
        elif not any(map(prospect.must_fit, matches)):
            at_risk.append(dag)
    if lost:
        yield f"tells nobody of {_named(lost)}. {_CATCH_ALL}"
    if at_risk:
        yield f"has a route for only some failures of {_named(at_risk)}. {_CATCH_ALL}"


def _first_taker(routes: Sequence[Route], prospect: _Prospect, given: Matcher | None) -> int | None:
    """The number of the first route that surely takes these alerts and passes none on."""
    for number, route in enumerate(routes, 1):
        if not route.carries_on and prospect.must_fit(route.match, given):
            return number
    return None


def _includes(wide: Sequence[str], narrow: Sequence[str]) -> bool:
    """Whether whatever fits `narrow` surely fits `wide`."""
    # Only a star can stand for another glob's wildcard.
    starry = [glob for glob in wide if not re.search(r"[?\[]", glob)]
    return all(
        glob in wide or ("[" not in glob and any(fnmatchcase(glob, each) for each in starry))
        for glob in narrow
    )


def _named(dags: Sequence[Dag]) -> str:
    if len(dags) == 1:
        return f"the DAG {dags[0].dag_id}"
    names = ", ".join(dag.dag_id for dag in dags[:_MOST_NAMED])
    more = f" and {len(dags) - _MOST_NAMED:,} more" if len(dags) > _MOST_NAMED else ""
    return f"{len(dags):,} DAGs: {names}{more}"
