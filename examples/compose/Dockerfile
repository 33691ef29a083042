# Airflow with Windsock. Build it from the repository's root:
#   docker build -f examples/compose/Dockerfile .
FROM apache/airflow:3.3.2

COPY --chown=airflow:root pyproject.toml /tmp/windsock/
COPY --chown=airflow:root src /tmp/windsock/src
# Naming Airflow's version keeps pip from moving it.
RUN pip install --no-cache-dir "apache-airflow==${AIRFLOW_VERSION}" /tmp/windsock
