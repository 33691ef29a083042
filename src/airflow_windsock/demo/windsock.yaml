# The demo's configuration. Edit it while the demo runs: no restart is needed.
receivers:
  terminal:
    console: {}

rules:
  - name: task-failures
    when: task_failed
    exclude: {tag: finance}
    settle: 5s          # notify of a recovery almost at once
    notify: terminal
  - name: finance-failures
    when: task_failed
    match: {tag: finance}
    severity: critical
    notify: terminal
  - name: flaky-tasks
    when: task_retried
    per: [dag_id, task_id]
    threshold: 3
    within: 10m
    severity: info
    notify: terminal
  # finance_report waits for dbt_eu, which waits for ingest_eu.
  - name: report-at-risk
    when: dag_at_risk
    match: {dag_id: finance_report}
    after: 3m
    settle: 5s
    notify: terminal
  - name: report-late
    when: dag_late
    match: {dag_id: finance_report}
    after: 3m
    severity: critical
    settle: 5s
    notify: terminal
  - name: report-ready
    when: dag_succeeded
    match: {dag_id: finance_report}
    notify: terminal

metrics: {public: true}
