"""A reason on the pages, in the API and in a report."""

from markupsafe import escape

from airflow_windsock.alerts.rulebook import Rulebook
from airflow_windsock.engine.reports import ReportData
from airflow_windsock.wording import plain_text
from tests.support.pages import ROOT
from tests.support.timeline import at
from tests.support.two_teams import ETL, outcome, two_teams

REASON = "dbt test failed: <b>unique</b>"


def test_it_is_shown_as_text(tmp_path):
    site = two_teams(tmp_path)
    site.rig.tick(3, outcome("failed", 3, error="OSError", reason=REASON, reason_details=("Got <i>2</i>",)))
    site.rig.tick(4)

    for path in ("/", f"/alerts/{ETL}"):
        page = site.client.get(ROOT + path).text
        assert escape(REASON) in page
        assert REASON not in page
    assert escape("Got <i>2</i>") in page
    alert = site.api(f"/alerts/{ETL}").json()
    assert alert["gist"] == alert["failures"][0]["reason"] == alert["tries"][0]["reason"] == REASON
    assert alert["failures"][0]["error"] == "OSError"

    policy = site.rig.config.policy
    with site.rig.store.reading() as db:
        data = ReportData(db, Rulebook(policy), at(0), at(5))
    reports = (plain_text(data.report_for(receiver)) for receiver in site.rig.config.receivers)
    assert f"etl.load: 2 failures ({REASON})" in "".join(reports)
