"""Defines the exceptions that `WindsockHook` raises."""


class WindsockError(Exception):
    """A request failed. `status` is the HTTP status, if there was a response."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class WindsockUnavailableError(WindsockError):
    """The same request may succeed later."""
