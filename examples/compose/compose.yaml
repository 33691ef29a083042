# For trying Windsock on one machine. Every password is public, so the ports are open to localhost alone.
services:
  airflow:
    build:
      context: ../..
      dockerfile: examples/compose/Dockerfile
    command:
      - bash
      - -c
      - >-
        echo '{"admin": "admin"}' > /opt/airflow/simple_auth_manager_passwords.json.generated
        && exec airflow standalone
    environment:
      AIRFLOW__API__BASE_URL: http://localhost:8080
      AIRFLOW__API__SECRET_KEY: compose-example-4c1f7e0b9a
      AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: "False"
      AIRFLOW__CORE__LOAD_EXAMPLES: "False"
      AIRFLOW__CORE__PARALLELISM: "4"
      AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://airflow:airflow@postgres/airflow
      AIRFLOW_CONN_WINDSOCK_DEFAULT: '{"conn_type": "windsock", "login": "admin", "password": "admin"}'
    volumes:
      - ./windsock.yaml:/opt/airflow/windsock.yaml:ro
      - ../dags:/opt/airflow/dags:ro
    ports: ["127.0.0.1:8080:8080"]
    depends_on:
      postgres: {condition: service_healthy}
      mail: {condition: service_started}

  postgres:
    image: postgres:16
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD: airflow
    healthcheck:
      # Over TCP: while it sets itself up, a passing server answers on the socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, airflow]
      interval: 2s
      retries: 30

  mail:
    image: axllent/mailpit:v1.27
    ports: ["127.0.0.1:8025:8025"]

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../../monitoring/prometheus-rules.yaml:/etc/prometheus/prometheus-rules.yaml:ro
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/windsock.json
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/windsock.yaml:ro
      - ../../monitoring/grafana-dashboard.json:/etc/grafana/dashboards/windsock.json:ro
    ports: ["127.0.0.1:3000:3000"]
