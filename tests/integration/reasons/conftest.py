from tests.support.dbt import dbt

__all__ = ["dbt"]
