global:
  scrape_interval: 15s

rule_files: [prometheus-rules.yaml]

scrape_configs:
  - job_name: windsock
    metrics_path: /windsock/metrics
    authorization: {credentials: compose-example-token}
    static_configs: [{targets: ["airflow:8080"]}]
