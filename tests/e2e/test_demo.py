"""The ways in which the demo ends early. test_install.py runs it from start to finish."""

import socket

from tests.support.airflow import BIN
from tests.support.demo import press_ctrl_c, running_demo


def test_ctrl_c_while_airflow_is_being_set_up_leaves_nothing_behind(tmp_path):
    with running_demo(BIN / "windsock", tmp_path) as demo:
        demo.wait_until(lambda: len(demo.members()) > 1, "Airflow's first process")
        assert press_ctrl_c(demo) == 0
        assert demo.members() == []
        assert "Traceback" not in demo.output()
    assert list(tmp_path.glob("scratch/windsock-demo-*")) == []


def test_a_port_that_is_taken_is_refused_with_the_way_out(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        with running_demo(BIN / "windsock", tmp_path, "--port", port) as demo:
            assert demo.head.wait(timeout=30) == 1
            assert f"Port {port} cannot be used" in demo.output()
            assert "Leave out --port" in demo.output()
