apiVersion: 1
providers:
  - {name: Windsock, type: file, options: {path: /etc/grafana/dashboards}}
