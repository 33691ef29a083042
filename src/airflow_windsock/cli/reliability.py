"""The `reliability` command prints each DAG's figures for a period, as a table, JSON or CSV."""

from dataclasses import asdict
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from airflow_windsock.base.clock import wall_clock
from airflow_windsock.base.durations import format_duration
from airflow_windsock.base.plurals import counted
from airflow_windsock.cli.options import ConfigOption, JsonOption, using_installation
from airflow_windsock.cli.output import print_table, say, warn

if TYPE_CHECKING:
    from airflow_windsock.views.reliability import DagReliability, Reliability

MOST_ROWS = 50
_SORT_HELP = "dag_id, runs, success_rate, change, median, p95, finish, deadlines or recovery."


def reliability(
    period: Annotated[str, typer.Option("--period", metavar="PERIOD", help="7d, 30d, 90d or 13mo.")] = "30d",
    since: Annotated[
        str | None, typer.Option("--since", metavar="DATE", help="The first day, in place of --period.")
    ] = None,
    until: Annotated[
        str | None, typer.Option("--until", metavar="DATE", help="The last day. By default today.")
    ] = None,
    owner: Annotated[
        str | None, typer.Option("--owner", metavar="NAME", help="Only this owner's DAGs.")
    ] = None,
    tag: Annotated[
        str | None, typer.Option("--tag", metavar="TAG", help="Only the DAGs with this tag.")
    ] = None,
    sort: Annotated[str, typer.Option("--sort", metavar="KEY", help=_SORT_HELP)] = "success_rate",
    order: Annotated[
        str | None, typer.Option("--order", metavar="ORDER", help="asc or desc. By default the worst first.")
    ] = None,
    show_all: Annotated[bool, typer.Option("--all", help=f"List more than {MOST_ROWS} DAGs.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, for a spreadsheet.")] = False,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show each DAG's success rate, durations, deadlines met and time to recover."""
    from pydantic_core import to_json

    from airflow_windsock.model.access import Access
    from airflow_windsock.views import reliability as views
    from airflow_windsock.views import reliability_csv
    from airflow_windsock.views.viewer import Viewer

    if as_csv and as_json:
        raise typer.BadParameter("choose either it or --json.", param_hint="--csv")
    choices = {
        "period": _one_of("--period", period, views.ReliabilityPeriod),
        "sort": _one_of("--sort", sort, views.SortKey),
        "order": order and _one_of("--order", order, views.SortOrder),
        "limit": None if show_all or as_csv or as_json else MOST_ROWS,
    }
    with using_installation(config) as installation:
        viewer = Viewer(installation, Access("", readable=None, editable=frozenset()), wall_clock())
        view = views.reliability(viewer, since=since, until=until, owner=owner, tag=tag, **choices)
    if not view.complete:
        warn('some stored runs are not counted yet. An engine counts them: see "windsock status".')
    for option, value, known in (("owner", owner, view.owners), ("tag", tag, view.tags)):
        if value and value not in known:
            warn(f'no DAG has the {option} "{value}".')
    if as_json:
        print(to_json(asdict(view)).decode())
    elif as_csv:
        print(reliability_csv.as_csv(view), end="")
    else:
        _show(view)


def _one_of(option: str, value: str, allowed: Any) -> Any:
    if value not in get_args(allowed):
        raise typer.BadParameter(f"choose one of {', '.join(get_args(allowed))}.", param_hint=option)
    return value


def _show(view: "Reliability") -> None:
    from airflow_windsock.wording.figures import share

    if view.dags:
        headings = ["DAG", "Runs", "Success", "Median", "95th", "Done (UTC)", "Deadlines met", "Recovery"]
        print_table(headings, map(_row, view.dags))
    totals = view.totals
    parts = [f"{counted(view.total_entries, 'DAG')}, {counted(totals.runs, 'run')}"]
    if totals.success_rate is not None:
        parts.append(f"{share(totals.success_rate)} succeeded")
    if totals.deadlines:
        parts.append(f"{totals.deadlines_met:,} of {counted(totals.deadlines, 'deadline')} met")
    say(f"From {view.since} to {view.until}: {', '.join(parts)}.")
    if view.previous_since:
        say(f"Changes are from the {counted((view.since - view.previous_since).days, 'day')} before.")
    if more := view.total_entries - len(view.dags):
        say(f"Add --all for the other {counted(more, 'DAG')}.")


def _row(dag: "DagReliability") -> list[str]:
    from airflow_windsock.wording.figures import growth, points, share

    deadlines = f"{dag.deadlines_met:,} of {dag.deadlines:,}" if dag.deadlines else ""
    return [
        dag.dag_id,
        f"{dag.runs:,}",
        "" if dag.success_rate is None else _with(share(dag.success_rate), points(dag.change.success_rate)),
        _with(_seconds(dag.median_seconds), growth(dag.change.median)),
        _seconds(dag.p95_seconds),
        f"{dag.usual_finish:%H:%M}" if dag.usual_finish else "",
        _with(deadlines, points(dag.change.deadline_rate)),
        _seconds(dag.mean_recovery_seconds),
    ]


def _with(figure: str, change: str) -> str:
    return f"{figure} ({change})" if change else figure


def _seconds(amount: float | None) -> str:
    from airflow_windsock.wording.figures import rough_seconds

    return "" if amount is None else format_duration(timedelta(seconds=rough_seconds(amount)), parts=2)
