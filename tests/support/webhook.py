"""A program that takes Standard Webhooks, and verifies them with that project's own library."""

from base64 import b64encode

from standardwebhooks import Webhook, WebhookVerificationError

from tests.support.http import Response, StandIn


class WebhookServer(StandIn):
    secret = "whsec_" + b64encode(b"windsock-test-key-0123456789abcd").decode()

    def __init__(self, port=0):
        super().__init__(port)
        self.config = {"url": f"{self.url}/StandInSecret", "secret": [self.secret]}
        self.events = []  # those that were verified

    def answer(self, request):
        try:
            self.events.append(Webhook(self.secret).verify(request.body, dict(request.headers)))
        except WebhookVerificationError:
            return Response(401)
        return Response(204)
