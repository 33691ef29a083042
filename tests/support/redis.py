"""A Redis server of the tests' own, run from the installed program."""

from contextlib import contextmanager

from tests.support.processes import ProcessTree, free_port, is_listening, program


@contextmanager
def redis_server(folder):
    """Gives the server's URL."""
    port = free_port()
    command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    server = ProcessTree(command, folder / "redis.log", cwd=folder)
    try:
        server.wait_until(lambda: is_listening(port), "Redis to start")
        yield f"redis://127.0.0.1:{port}"
    finally:
        server.kill()
