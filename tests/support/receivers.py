"""A receiver with a Slack and a mail server of its own, for tests on a real Airflow."""

import re
from contextlib import ExitStack

from tests.support.slack import FakeSlack
from tests.support.smtp import MailServer
from tests.support.waiting import wait_for


class FakeReceiver(ExitStack):
    """Listening inside a `with` block; `config` is its part of windsock.yaml. A bot also edits its posts."""

    def __init__(self, *, bot=False):
        super().__init__()
        self._bot = bot

    def __enter__(self):
        self.slack = self.enter_context(FakeSlack())
        self.smtp = self.enter_context(MailServer())
        return self

    @property
    def config(self):
        bot = {"token": self.slack.token, "base_url": self.slack.base_url, "channel": "#data"}
        server = {"host": self.smtp.host, "port": self.smtp.port, "tls": "none"}
        return {
            "slack": bot if self._bot else {"webhook_url": self.slack.webhook_url},
            "email": {"to": "data@example.com", "from": "airflow@example.com", **server},
        }

    def posts(self, dag_id):
        """The Slack posts whose title names this DAG."""
        return [post for post in self.slack.posts if _names(post.text.partition("\n")[0], dag_id)]

    def mails(self, dag_id):
        return [mail for mail in self.smtp.mails if _names(mail.subject, dag_id)]

    def counts(self, dag_id):
        return len(self.posts(dag_id)), len(self.mails(dag_id))

    def wait_until_notified(self, dag_id, timeout=30):
        """The first Slack post and the first mail about this DAG."""
        wait_for(lambda: all(self.counts(dag_id)), f"a post and a mail about {dag_id}", timeout)
        return self.posts(dag_id)[0], self.mails(dag_id)[0]


def _names(title, dag_id):
    return re.search(rf"(?<![\w.]){re.escape(dag_id)}\b", title.partition(" failed")[0].partition(": ")[0])
