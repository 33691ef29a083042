receivers:
  data-team:
    email: {to: data@example.com, from: airflow@example.com, host: mail, port: 1025, tls: none}

rules:
  - {name: task-failures, when: task_failed}
  - {name: import-errors, when: import_error}

routes:
  - notify: data-team

metrics: {token: compose-example-token}
