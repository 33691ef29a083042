"""Mapped items go by the names that Airflow's pages show."""

from airflow_windsock.model.events import Context
from airflow_windsock.notifiers.payload import failure
from airflow_windsock.wording import plain_text
from tests.support.pages import Website
from tests.support.timeline import failed


def test_items_are_named_in_the_message_on_the_page_and_in_the_api(tmp_path):
    site, names = Website(tmp_path), {1: "refunds", 2: None, 3: "<b>orders</b>"}
    site.rig.tick(0, *(failed(0, map_index=i, context=Context(map_name=name)) for i, name in names.items()))
    listed = "refunds, 2, <b>orders</b>"

    [sent] = site.rig.notified()
    assert f"Map indexes: {listed}" in plain_text(sent.message)
    assert failure(sent.entries[0])["map_name"] == names[3]
    page = site.get("/alerts/1").text
    for expected in (listed, "load[refunds]", "load[2]", "load[<b>orders</b>]"):
        assert expected in page
    assert {each["map_index"]: each["map_name"] for each in site.api("/alerts/1").json()["tries"]} == names
