from tests.integration.conftest import store, store_url

__all__ = ["store", "store_url"]
