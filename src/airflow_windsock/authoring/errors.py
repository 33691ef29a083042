"""What the hook raises."""


class WindsockError(Exception):
    """A request failed. `status` is that of the answer, if one came."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class WindsockUnavailableError(WindsockError):
    """The same request may succeed later."""
