"""A stand-in for Microsoft's token endpoint, for the client-credentials flow of one application."""

from secrets import token_urlsafe
from urllib.parse import parse_qsl

from tests.support.http import Response, StandIn


class FakeTokenService(StandIn):
    mailbox = "airflow@contoso.example"
    path = "/contoso/oauth2/v2.0/token"

    def __init__(self, port=0):
        super().__init__(port)
        self.token_url = self.url + self.path
        # Of an SMTP Connection.
        self.extra = {
            "auth_type": "oauth2",
            "tenant_id": "contoso",
            "client_id": "windsock",
            "client_secret": "StandIn~Secret+&=",
            "disable_ssl": True,
        }
        self.tokens = []  # those that are valid

    def allows(self, user, token):
        """For a `MailServer`'s `xoauth2`."""
        return user == self.mailbox and token in self.tokens

    def answer(self, request):
        if (request.method, request.path) != ("POST", self.path):
            return Response(404)
        is_form = request.headers.get_content_type() == "application/x-www-form-urlencoded"
        form = dict(parse_qsl(request.body.decode())) if is_form else {}
        if form.get("grant_type") != "client_credentials":
            return _error(400, "invalid_request", "AADSTS900144: The request body must contain grant_type.")
        if form.get("scope") not in (
            "https://outlook.office.com/.default",
            "https://outlook.office365.com/.default",
        ):
            return _error(400, "invalid_scope", "AADSTS1002012: The scope is not valid.")
        if any(form.get(key) != self.extra[key] for key in ("client_id", "client_secret")):
            return _error(
                401, "invalid_client", f"AADSTS7000215: Invalid secret {form.get('client_secret')}."
            )
        self.tokens.append("StandInSecret" + token_urlsafe(1200))  # as long as a real one
        return Response(200, {"token_type": "Bearer", "expires_in": 3599, "access_token": self.tokens[-1]})


def _error(status, code, description):
    return Response(status, {"error": code, "error_description": description})
