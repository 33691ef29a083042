# Alerts for when Windsock cannot notify you itself. Send them by a route that does not depend on Airflow.
# Every replica serves the same numbers, so each rule fires once for a job, however many are scraped.
groups:
  - name: windsock
    rules:
      - alert: WindsockUnreachable
        # The one rule that names the scrape job. Change both places if yours has another name.
        expr: max by (job) (up{job="windsock"}) == 0 or absent(up{job="windsock"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica serves Windsock's metrics. Check Airflow's API servers, the store and the token.

      - alert: WindsockEngineStopped
        expr: time() - max by (job) (windsock_engine_last_pass_timestamp_seconds) > 120
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Windsock's engine is finishing no pass, so nobody is notified. Run `windsock doctor`.

      - alert: WindsockBehind
        expr: |
          min by (job) (windsock_reconciler_lag_seconds) > 300
          and time() - max by (job) (windsock_engine_last_pass_timestamp_seconds) <= 120
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Windsock is {{ $value | humanizeDuration }} behind Airflow, so failures are notified late.

      - alert: WindsockEngineFault
        expr: max by (job) (windsock_engine_fault) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A part of the engine's work keeps failing. Run `windsock status`.

      - alert: WindsockConfigInvalid
        expr: min by (job) (windsock_config_valid) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The active engine's windsock.yaml is missing or broken. Run `windsock check`.

      - alert: WindsockMessagesStuck
        expr: max by (job) (windsock_outbox_age_seconds) > 600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A message has waited {{ $value | humanizeDuration }} to be delivered. Run `windsock status`.

      - alert: WindsockMessagesRefused
        expr: max by (job, receiver, channel) (increase(windsock_deliveries_total{result="failed"}[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.channel }} refused a message for {{ $labels.receiver }}. Fix that, then run `windsock retry`.

      - alert: WindsockTemplateFailing
        expr: max by (job, receiver, channel) (increase(windsock_template_faults_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: >-
            The {{ $labels.channel }} template of {{ $labels.receiver }} fails, so the built-in text is sent.

      - alert: WindsockSnapshotsRejected
        expr: max by (job) (increase(windsock_snapshots_rejected_total{reason="bad_signature"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: A worker signs with another key, so its failures may lack their errors. Run `windsock doctor`.
