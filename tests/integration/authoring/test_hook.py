from datetime import timedelta

import pytest

from airflow_windsock.authoring.errors import WindsockError, WindsockUnavailableError
from tests.support.airflow import AIRFLOW_3
from tests.support.http import DROP, HANG, PASS, SERVER_ERROR, Response, rate_limited
from tests.support.timeline import failed


@pytest.mark.parametrize("is_airflow_3", [True, False])
def test_a_login_works_on_either_airflow(worker, server, is_airflow_3):
    server.is_airflow_3 = is_airflow_3

    assert worker("WindsockHook().test_connection()") == (True, "Logged in.")


@pytest.mark.parametrize("is_airflow_3", [True, False])
def test_a_wrong_password_is_named_and_not_quoted(worker, server, is_airflow_3):
    server.is_airflow_3 = is_airflow_3
    works, text = worker("WindsockHook().test_connection()", password="hunter2")

    assert not works
    assert "login and password" in text
    assert "hunter2" not in text


def test_a_password_alone_is_a_token_even_as_pasted(worker, server):
    server.tokens.add("abc")

    assert worker("WindsockHook().test_connection()[0]", login=None, password="abc\n", host=server.url + "/")


def test_an_expired_token_is_named(worker):
    with pytest.raises(WindsockError, match="token is wrong or has expired"):
        worker("WindsockHook().get_health()", login=None, password="abc")


def test_a_missing_connection_says_what_to_add(worker):
    with pytest.raises(WindsockError, match=r"no Connection 'other'\. Add one of type windsock"):
        worker("WindsockHook('other').get_health()")


def test_a_bare_host_without_tls_says_what_to_write(worker, server):
    with pytest.raises(WindsockUnavailableError, match="host with http://"):
        worker("WindsockHook(timeout=5).get_health()", host=f"127.0.0.1:{server.port}")


def test_a_redirect_is_named_and_not_followed(worker, server):
    server.fail_next(Response(308, headers={"Location": f"{server.url}/team/auth/token"}))

    with pytest.raises(WindsockError, match=f"leads to {server.url}/team/"):
        worker("WindsockHook().get_health()")
    assert len(server.requests) == 1


def test_the_address_of_a_page_is_not_taken_for_a_wrong_password(worker, server):
    server.fail_next(Response(405, {"detail": "Method Not Allowed"}))  # as Airflow 3 answers

    with pytest.raises(WindsockError, match="host is its base URL"):
        worker("WindsockHook().get_health()", host=f"{server.url}/dags")


def test_a_token_is_kept_until_it_expires(worker, server):
    worker("hook = WindsockHook()\n[hook.get_health(), hook.get_health()]")
    server.tokens.clear()

    assert worker("hook.get_health()['engine_alive']")
    assert [request.path for request in server.requests].count("/auth/token") == 2


@pytest.mark.parametrize("fault", [DROP, HANG, SERVER_ERROR, rate_limited(1)])
def test_an_outage_raises_its_own_error(worker, server, fault):
    server.fail_next(fault)

    with pytest.raises(WindsockUnavailableError, match=server.url):
        worker("WindsockHook(timeout=0.5).get_health()")


def test_a_refusal_has_the_words_of_the_api(worker):
    with pytest.raises(WindsockError, match=r"answered 422.*15 has no unit") as raised:
        worker("WindsockHook().add_silence({'dag_id': 'etl'}, 'why', duration='15')")

    assert (raised.type, raised.value.status) == (WindsockError, 422)


def test_a_page_that_is_not_the_api_is_no_answer(worker, server):
    server.fail_next(PASS, Response(200, "<html>"))

    with pytest.raises(WindsockError, match="not Windsock's"):
        worker("WindsockHook().list_alerts()")


def test_a_wrong_host_does_not_pass_for_a_silence_that_has_ended(worker, server):
    with pytest.raises(WindsockError, match=r"answered 404.*host is its base URL"):
        worker("WindsockHook().expire_silence(1)", host=f"{server.url}/elsewhere")


def test_a_list_has_every_page(worker, rig):
    rig.airflow.dag_ids = {f"d{n}" for n in range(201)}
    rig.tick(1, *(failed(1, dag_id=dag_id) for dag_id in rig.airflow.dag_ids))

    assert sorted(worker("[each['id'] for each in WindsockHook().list_alerts()]")) == list(range(1, 202))


def test_an_alert_is_acknowledged_and_closed(worker, rig):
    rig.tick(1, failed(1))
    rig.now += timedelta(hours=1)  # so that the API does not wait for the engine
    worker("[WindsockHook().acknowledge_alert(1, 'mine'), WindsockHook().close_alert(1)]")
    rig.wait(0)

    alert = worker("WindsockHook().list_alerts(state='closed')[0]")
    assert (alert["acknowledged_by"], alert["reason"]) == ("bot", "by_hand")
    assert "mine" in str(worker("WindsockHook().get_alert(1)"))


def test_airflow_knows_the_connection_type_and_its_form(worker):
    if AIRFLOW_3:  # whose server asks in this way, with stand-ins for the form libraries that it may lack
        code = """
from airflow.api_fastapi.core_api.services.ui.connections import HookMetaService
[form] = [each for each in HookMetaService.hook_meta_data() if each.connection_type == "windsock"]
form.standard_fields.password.title
"""
    else:
        code = """
from airflow.providers_manager import ProvidersManager
ProvidersManager().field_behaviours["windsock"]["relabeling"]["password"]
"""
    assert worker(code) == "Password, or token"
    assert worker("WindsockHook.get_hook('windsock_default').test_connection()[0]")
