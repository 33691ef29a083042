# promtool test rules monitoring/prometheus-rules.test.yaml
# Series have a value a minute. Replicas are named a and b.
rule_files: [prometheus-rules.yaml]

tests:
  - name: nothing fires while all is well, though one replica is down and old faults are on the counters
    interval: 1m
    input_series:
      - {series: 'up{job="windsock", instance="a"}', values: 1x30}
      - {series: 'up{job="windsock", instance="b"}', values: 0x30}
      - {series: 'windsock_engine_last_pass_timestamp_seconds{job="windsock"}', values: 0+60x30}
      - {series: 'windsock_reconciler_lag_seconds{job="windsock"}', values: 2x30}
      - {series: 'windsock_engine_fault{job="windsock"}', values: 0x25 1x4}
      - {series: 'windsock_config_valid{job="windsock"}', values: 1x25 0x4}
      - {series: 'windsock_outbox_age_seconds{job="windsock"}', values: 30x30}
      - {series: 'windsock_deliveries_total{job="windsock", result="failed"}', values: 3x30}
      - {series: 'windsock_deliveries_total{job="windsock", result="retried"}', values: 0+1x30}
      - {series: 'windsock_template_faults_total{job="windsock"}', values: 3x30}
      - {series: 'windsock_snapshots_rejected_total{job="windsock", reason="bad_signature"}', values: 3x30}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 30m, exp_samples: []}

  - name: every replica is down
    interval: 1m
    input_series:
      - {series: 'up{job="windsock", instance="a"}', values: 0x20}
      - {series: 'up{job="windsock", instance="b"}', values: 1x9 0x10}
    alert_rule_test:
      - {alertname: WindsockUnreachable, eval_time: 14m, exp_alerts: []}
      - &unreachable
        alertname: WindsockUnreachable
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: windsock, severity: critical}
            exp_annotations:
              summary: No replica serves Windsock's metrics. Check Airflow's API servers, the store and the token.

  - name: the job has no target
    interval: 1m
    alert_rule_test: [*unreachable]

  - name: an engine that stops fires once, and not also as behind
    interval: 1m
    input_series:
      - {series: 'windsock_engine_last_pass_timestamp_seconds{job="windsock", instance="a"}', values: 0+60x9 600x20}
      - {series: 'windsock_engine_last_pass_timestamp_seconds{job="windsock", instance="b"}', values: 0+60x9 600x20}
      - {series: 'windsock_reconciler_lag_seconds{job="windsock", instance="a"}', values: 0x9 0+60x20}
    alert_rule_test:
      - {alertname: WindsockEngineStopped, eval_time: 15m, exp_alerts: []}
      - alertname: WindsockEngineStopped
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: windsock, severity: critical}
            exp_annotations:
              summary: Windsock's engine is finishing no pass, so nobody is notified. Run `windsock doctor`.
      - {alertname: WindsockBehind, eval_time: 30m, exp_alerts: []}

  - name: a running engine is behind, at fault and without its file
    interval: 1m
    input_series:
      - {series: 'windsock_engine_last_pass_timestamp_seconds{job="windsock"}', values: 0+60x10}
      - {series: 'windsock_reconciler_lag_seconds{job="windsock"}', values: 420x10}
      - {series: 'windsock_engine_fault{job="windsock"}', values: 1x10}
      - {series: 'windsock_config_valid{job="windsock"}', values: 0x10}
    alert_rule_test:
      - alertname: WindsockBehind
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: windsock, severity: warning}
            exp_annotations:
              summary: Windsock is 7m 0s behind Airflow, so failures are notified late.
      - alertname: WindsockEngineFault
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: windsock, severity: warning}
            exp_annotations:
              summary: A part of the engine's work keeps failing. Run `windsock status`.
      - alertname: WindsockConfigInvalid
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: windsock, severity: warning}
            exp_annotations:
              summary: The active engine's windsock.yaml is missing or broken. Run `windsock check`.

  - name: a message waits
    interval: 1m
    input_series:
      - {series: 'windsock_outbox_age_seconds{job="windsock"}', values: 0+60x20}
    alert_rule_test:
      - {alertname: WindsockMessagesStuck, eval_time: 15m, exp_alerts: []}
      - alertname: WindsockMessagesStuck
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: windsock, severity: critical}
            exp_annotations:
              summary: A message has waited 16m 0s to be delivered. Run `windsock status`.

  - name: a first refusal, template fault or rejection fires once, for an hour
    interval: 1m
    input_series:
      - series: 'windsock_deliveries_total{job="windsock", instance="a", receiver="team", channel="slack", result="failed"}'
        values: 0x4 1x70
      - series: 'windsock_deliveries_total{job="windsock", instance="b", receiver="team", channel="slack", result="failed"}'
        values: 0x4 1x70
      - {series: 'windsock_template_faults_total{job="windsock", receiver="team", channel="email"}', values: 0x4 1x70}
      - {series: 'windsock_snapshots_rejected_total{job="windsock", reason="bad_signature"}', values: 0x4 1x70}
    alert_rule_test:
      - alertname: WindsockMessagesRefused
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: windsock, receiver: team, channel: slack, severity: critical}
            exp_annotations:
              summary: slack refused a message for team. Fix that, then run `windsock retry`.
      - alertname: WindsockTemplateFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: windsock, receiver: team, channel: email, severity: warning}
            exp_annotations:
              summary: The email template of team fails, so the built-in text is sent.
      - alertname: WindsockSnapshotsRejected
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: windsock, severity: warning}
            exp_annotations:
              summary: A worker signs with another key, so its failures may lack their errors. Run `windsock doctor`.
      - {alertname: WindsockMessagesRefused, eval_time: 70m, exp_alerts: []}
