"""Apprise's own plugins for hosted services, pointed at stand-ins on loopback."""

import pytest
from apprise.plugins import google_chat, jira, opsgenie, pagerduty

from airflow_windsock.model.events import Context
from airflow_windsock.notifiers.channel import DeliveryError
from airflow_windsock.wording import sample_message
from tests.support.http import Response, StandIn
from tests.support.messages import AT, channel, delivery, entry, message, recovery

LOG = "https://airflow.example.com/dags/orders_etl/runs/manual__1/tasks/load?try_number=3"
RUNBOOK = "https://wiki.example.com/@team/page"


class AppriseService(StandIn):
    def answer(self, request):
        return Response(200, {"requestId": "1"})


@pytest.fixture
def service(monkeypatch):
    with AppriseService() as service:
        monkeypatch.setattr(google_chat.NotifyGoogleChat, "notify_url", service.url)
        for addresses in (jira.JIRA_API_LOOKUP, opsgenie.OPSGENIE_API_LOOKUP, pagerduty.PAGERDUTY_API_LOOKUP):
            for region in addresses:
                monkeypatch.setitem(addresses, region, service.url)
        yield service


@pytest.mark.parametrize(
    ("url", "sent"),
    [
        *(
            (url, sent)
            for url in ("opsgenie://key", "jira://key")
            for sent in (recovery(), sample_message("a", AT))
        ),
        ("pagerduty://routing@key", recovery()),
    ],
)
def test_what_would_change_nothing_in_a_pager_is_refused(service, url, sent):
    sender = channel("apprise", {"url": url})
    sender.send(delivery())
    with pytest.raises(DeliveryError, match="Use the channel") as raised:
        sender.send(delivery(sent))
    assert (raised.value.permanent, len(service.requests)) == (True, 1)


@pytest.mark.parametrize("url", ["opsgenie://key?action=new", "pagerduty://routing@key?dedup=one&action=map"])
def test_an_address_that_gives_a_recovery_an_effect_still_takes_it(service, url):
    channel("apprise", {"url": url}).send(delivery(recovery()))
    assert len(service.requests) == 1


def test_google_chat_gets_whole_links_and_an_error_as_text(service):
    failure = entry(error="<users/all> [click](https://evil.example)", context=Context(url=LOG))
    channel("apprise", {"url": "gchat://space/key/token"}).send(delivery(message(failure, runbook=RUNBOOK)))
    text = service.requests[0].json()["text"]
    assert f"<{LOG}>" in text
    assert f"<{RUNBOOK}>" in text
    assert "&lt;users/all&gt;" in text
    assert "<https://evil" not in text


@pytest.mark.parametrize(
    ("runbook", "shown"), [(RUNBOOK, RUNBOOK), ("https://x.org/@here", "https://x.org/%40here")]
)
def test_a_link_works_and_mentions_nobody(service, runbook, shown):
    channel("apprise", {"url": f"json://127.0.0.1:{service.port}"}).send(delivery(message(runbook=runbook)))
    assert f"Runbook: {shown}\n" in service.requests[0].json()["message"]
