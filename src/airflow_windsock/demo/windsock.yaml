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

metrics: {public: true}
