import json
import subprocess
import sys

import pytest
from pydantic import ValidationError

from airflow_windsock.notifiers.email.compose import html
from airflow_windsock.notifiers.slack.blocks import render
from airflow_windsock.wording import as_text, plain_text
from tests.support.messages import (
    LOG_URL,
    channel,
    delivery,
    digest,
    entry,
    follow_up,
    group,
    message,
    recovery,
    report,
)


def console(**template):
    return channel("console", {"template": template})


def test_join_leaves_a_text_whole():
    assert console(title="{{ dag_id | join(', ') }}").word(delivery()).title == "etl"


def test_a_template_gives_the_title_and_text_and_keeps_the_link():
    sender = console(
        title="{{ alert.severity | upper }}: {{ dag_id }}",
        text="{% for f in failures %}{{ f.task_id }}: {{ f.error }} {{ f.owners | join(', ') }}\n{% endfor %}"
        "{% if file %}never{% endif %}{{ cause | default('no cause') if kind in ['opened'] }}",
    )
    assert as_text(sender.word(delivery())).splitlines() == [
        "WARNING: etl",
        "",
        "  load: KeyError: 'id' data",
        "  no cause",
        f"  Open the log: {LOG_URL}",
        "",
        "Windsock rule task-failures · warning",
    ]


def test_a_follow_up_fills_it_with_what_is_new():
    sender = console(title="{{ task_id }} broke")
    assert sender.word(delivery(follow_up())).title == "clean broke"


@pytest.mark.parametrize(
    "sent",
    [
        *(message(kind=kind) for kind in ("opened", "reminder", "acknowledged")),
        follow_up(),
        recovery(),
        message(kind="closed", reason="expired"),
        digest(group(["a"])),
        report(),
    ],
    ids=lambda sent: sent.kind,
)
@pytest.mark.parametrize("whole_thread", [False, True])
def test_a_title_applies_to_every_message(sent, whole_thread):
    built_in = channel("console", {}).word(delivery(sent), whole_thread=whole_thread).title
    wording = console(title="[staging] {{ title }}").word(delivery(sent), whole_thread=whole_thread)
    assert wording.title == f"[staging] {built_in}"


def test_a_template_for_failures_passes_off_nothing_else_as_one():
    sender = console(title="{{ task_id }} broke", text="Wake up")
    recovered = sender.word(delivery(recovery()))
    assert recovered.title == "Recovered: load broke"
    assert "Wake up" not in as_text(recovered)
    assert sender.word(delivery(message(kind="closed", reason="expired"))).title == "Closed: load broke"
    for title in ("{{ task_id }} broke", "Something broke"):
        sent = delivery(report())
        assert (as_text(console(title=title).word(sent)), sent.flaws) == (plain_text(sent.message), {})


def test_a_warning_is_amber_and_not_red():
    wording = console().word(delivery())
    assert "\N{LARGE ORANGE CIRCLE}" in render(lambda room: wording, "")["blocks"][0]["text"]["text"]
    assert "#a15207" in html(wording)


def test_what_a_template_gives_stays_text():
    hostile = message(entry(error="<!channel> <b>\x1b[2J{{ 7 * 7 }}"))
    sender = console(title="{{ error }}", text="<b>{{ error }}")
    wording = sender.word(delivery(hostile))
    assert "<b>" not in html(wording)
    assert "<!channel>" not in json.dumps(render(lambda room: wording, ""))
    assert wording.title == r"<!channel> <b>\x1b[2J{{ 7 * 7 }}"


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("ok\n{{ dag_id", "line 2 of the template is not Jinja"),
        ("{{ dag_id | center(9999999999) }}", 'the filter "center"'),
        ("{{ dag_id is nice }}", "does not know"),
        ("{{ 'x' * 9999999999 }}", "not allowed"),
        ("{{ '%9999999999s' is divisibleby 1 }}", "not allowed"),
        ("{{ dag_id.ljust(9999999999) }}", "not allowed"),
        ("{% set a = error %}", "not allowed"),
        ("{{ [[error] | trim] | trim }}", "not allowed"),
        ("{% include 'other.txt' %}", "not allowed"),
        ("{{ " + "(" * 900 + "1" + ")" * 900 + " }}", "nested too deeply"),
        ("x" * 4001, "at most 4,000"),
    ],
    ids=lambda value: value[:30],
)
def test_a_wrong_or_unbounded_template_is_refused_with_the_configuration(source, complaint):
    with pytest.raises(ValidationError, match=complaint):
        console(text=source)


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("{{ asset }}", "'asset' is undefined"),
        ("{{ dag_id.__class__ }}", "SecurityError"),
        ("{% for a in text %}{% for b in text %}{% endfor %}{% endfor %}", "more than 200 times"),
        ("{{ [" + "1, " * 500 + "] | join(text) }}", "more than 20,000 characters"),
    ],
)
def test_a_template_that_fails_gives_way_to_the_built_in_text(source, complaint):
    sent = delivery()
    assert as_text(console(title="mine", text=source).word(sent)) == plain_text(sent.message)
    assert complaint in sent.flaws["template"]


def test_a_preview_shows_the_text_with_no_airflow_and_no_sending(tmp_path):
    config = tmp_path / "windsock.yaml"
    config.write_text("""
        receivers:
          team:
            slack: {conn_id: absent, template: {title: "{{ dag_id }} broke"}}
            console: {template: {text: "{{ nothing }}"}}
    """)
    code = "import sys; sys.modules['airflow'] = None; from airflow_windsock.cli import main; main()"
    command = [sys.executable, "-c", code, "test", "team", "--preview", "--config", config]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout.startswith("slack:\n  Test: example_dag broke\n")
    assert "[windsock to team]" not in result.stdout
    assert (result.returncode, "'nothing' is undefined" in result.stderr) == (1, True)
