"""`windsock demo`, run as a person runs it."""

import os
import signal
from contextlib import contextmanager

from tests.support.processes import ProcessTree


@contextmanager
def running_demo(windsock, folder, *arguments):
    """Gives the demo's `ProcessTree`. Its scratch files go to `folder`/scratch."""
    (folder / "scratch").mkdir()
    env = {**os.environ, "TMPDIR": str(folder / "scratch")}
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    demo = ProcessTree([windsock, "demo", *arguments], folder / "demo.log", env, cwd=folder)
    try:
        yield demo
    finally:
        demo.kill()


def press_ctrl_c(demo):
    """Signal the foreground process group, as a terminal does, and return the demo's exit code."""
    os.killpg(demo.head.pid, signal.SIGINT)
    return demo.head.wait(timeout=30)
