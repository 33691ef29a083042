"""Proxies, authorities and logins, for the request that the channels share."""

import os
import socket
import ssl
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor

import pytest

from airflow_windsock.notifiers import http
from airflow_windsock.notifiers.channel import DeliveryError
from airflow_windsock.notifiers.tls import verifying_context
from tests.support.http import Response, StandIn
from tests.support.messages import channel, delivery
from tests.support.tls import self_signed


class HttpService(StandIn):
    """As a proxy, it notes a request for a tunnel and refuses it."""

    def answer(self, request):
        return Response(403 if request.method == "CONNECT" else 200, "ok")


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def proxy():
    with HttpService() as proxy:
        yield proxy


@pytest.fixture
def secure(tmp_path, monkeypatch):
    context, ca_file = self_signed(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(ca_file))
    with HttpService().use_tls(context) as service:
        yield service


def post(url):
    http.post("It", url, b"{}")


def test_a_certificate_needs_an_authority_of_the_system_or_of_ssl_cert_file(secure, monkeypatch):
    post(secure.url)
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(DeliveryError, match="CERTIFICATE_VERIFY_FAILED"):
        post(secure.url)
    assert len(secure.requests) == 1


def test_sends_share_the_authorities_until_their_file_changes(secure, tmp_path, monkeypatch):
    loads, load = [], ssl.create_default_context
    monkeypatch.setattr(ssl, "create_default_context", lambda **options: loads.append(1) or load(**options))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(post, [secure.url] * 8))
    assert (len(secure.requests), len(loads)) == (8, 1)

    self_signed(tmp_path)
    with pytest.raises(DeliveryError, match="CERTIFICATE_VERIFY_FAILED"):
        post(secure.url)


def test_only_http_offers_its_protocol_to_the_server(tmp_path):
    context, ca_file = self_signed(tmp_path)
    context.set_alpn_protocols(["http/1.1"])

    def agreed(protocol):
        client = verifying_context(str(ca_file), protocol=protocol)
        with client.wrap_socket(socket.socket(), server_hostname="127.0.0.1") as stream:
            stream.connect(("127.0.0.1", service.port))
            return stream.selected_alpn_protocol()

    with HttpService().use_tls(context) as service:
        assert [agreed("http/1.1"), agreed(None)] == ["http/1.1", None]


@pytest.mark.parametrize("scheme", ["http://", "https://", ""])
def test_https_proxy_is_asked_for_a_tunnel_with_its_login(secure, proxy, monkeypatch, scheme):
    monkeypatch.setenv("HTTPS_PROXY", f"{scheme}me:SECRET%21@127.0.0.1:{proxy.port}")
    with pytest.raises(DeliveryError, match="the proxy answered 403") as raised:
        post(secure.url + "/SECRET")
    [request] = proxy.requests
    assert (request.method, request.path) == ("CONNECT", f"127.0.0.1:{secure.port}")
    assert request.headers["Proxy-Authorization"] == "Basic " + b64encode(b"me:SECRET!").decode()
    assert "SECRET" not in str(raised.value)


@pytest.mark.parametrize(
    ("variable", "no_proxy"), [("HTTPS_PROXY", "x.org, 127.0.0.1"), ("ALL_PROXY", ""), ("HTTP_PROXY", "")]
)
def test_a_proxy_that_does_not_apply_is_not_used(secure, proxy, monkeypatch, variable, no_proxy):
    monkeypatch.setenv(variable, proxy.url)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    post(secure.url)
    assert (len(secure.requests), proxy.requests) == (1, [])


def test_slack_takes_http_proxy_for_https_as_airflows_hooks_do(secure, proxy, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    for keys in ({"webhook_url": secure.url}, {"token": "xoxb-1", "channel": "data", "base_url": secure.url}):
        with pytest.raises(DeliveryError, match="the proxy answered 403"):
            channel("slack", keys).send(delivery())
    assert (len(proxy.requests), secure.requests) == (2, [])


def test_a_login_in_the_address_is_sent_as_basic_authentication(secure):
    post(secure.url.replace("://", "://me:p%40ss@"))
    assert secure.requests[0].headers["Authorization"] == "Basic " + b64encode(b"me:p@ss").decode()


def test_a_malformed_address_is_permanent_and_not_shown():
    with pytest.raises(DeliveryError, match="malformed address") as raised:
        post("https://127.0.0.1:SECRET/")
    assert raised.value.permanent
    assert "SECRET" not in str(raised.value)
