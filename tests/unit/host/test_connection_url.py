import pytest

from airflow_windsock.authoring.api import airflow_url
from airflow_windsock.authoring.errors import WindsockError
from airflow_windsock.model.connections import Connection


@pytest.mark.parametrize(
    ("fields", "url"),
    [
        ({"host": " "}, "http://own"),
        ({"host": "airflow.example.com"}, "https://airflow.example.com"),
        ({"host": "airflow", "schema": "http", "port": 8080}, "http://airflow:8080"),
        ({"host": "airflow", "conn_type": "http", "port": 8080}, "http://airflow:8080"),
        ({"host": " http://airflow:8080/team/\n"}, "http://airflow:8080/team"),
        ({"host": "https://airflow/team", "port": 8443}, "https://airflow:8443/team"),
        ({"host": "https://airflow/windsock/"}, "https://airflow"),
        ({"host": "https://airflow/windsock/api/v1"}, "https://airflow"),
        ({"host": "https://airflow/team/api/v2/"}, "https://airflow/team"),
        ({"host": "http://windsock"}, "http://windsock"),
    ],
)
def test_a_host_is_read_as_people_type_it(fields, url):
    assert airflow_url(Connection(**fields), "http://own") == url


@pytest.mark.parametrize(
    "host", ["ftp://airflow", "https://", "http://a:hunter2@b", "http://a:hunter2", "a/?x=1"]
)
def test_any_other_host_is_refused_and_not_quoted(host):
    with pytest.raises(WindsockError, match="URL alone") as raised:
        airflow_url(Connection(host=host), "http://own")

    assert "hunter2" not in str(raised.value)
