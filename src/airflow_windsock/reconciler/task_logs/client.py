"""Asks a try's log why it failed, where no hook has said. Nothing here makes the engine wait."""

import json
import logging
import sys
import time
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from subprocess import DEVNULL, PIPE, Popen
from threading import Thread, Timer
from typing import NamedTuple

from airflow_windsock.base import safe_errors
from airflow_windsock.reconciler.snapshot_index import SnapshotKey
from airflow_windsock.reconciler.try_outcomes import FailureReason

log = logging.getLogger(__name__)

COMMAND = (sys.executable, "-m", "airflow_windsock.reconciler.task_logs.worker")
PATIENCE = 60  # seconds for an answer, which may have to wait for Airflow's import
IDLE = 600  # seconds until the process, and the memory that Airflow takes in it, is let go

LogAnswer = Future[FailureReason | None]


class _LogRequest(NamedTuple):
    subject: SnapshotKey
    not_before: float
    answer: LogAnswer


class Logs:
    """One log at a time, in a process that runs only while there is a call for it."""

    def __init__(
        self, command: Sequence[str] = COMMAND, patience: float = PATIENCE, idle: float = IDLE
    ) -> None:
        self._command = command
        self._patience = patience
        self._idle = idle
        self._requests: SimpleQueue[_LogRequest] = SimpleQueue()
        self._fault = safe_errors.FaultLog(log.warning)
        Thread(target=self._serve, daemon=True).start()

    def ask(self, subject: SnapshotKey, delay: float) -> LogAnswer:
        """Cancel the answer once it is of no use, and the log is not read."""
        request = _LogRequest(subject, time.monotonic() + delay, Future())
        self._requests.put(request)
        return request.answer

    def _serve(self) -> None:
        while True:
            request = self._requests.get()
            if request.answer.cancelled():
                continue
            try:
                with Popen(self._command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, text=True) as process:
                    try:
                        while True:
                            self._answer(process, request)
                            request = self._requests.get(timeout=self._idle)
                    finally:
                        process.kill()
            except Empty:
                continue
            except Exception as error:
                self._complain(safe_errors.describe(error))
                with suppress(Exception):  # it may be cancelled
                    request.answer.set_result(None)

    def _answer(self, process: "Popen[str]", request: _LogRequest) -> None:
        assert process.stdin
        assert process.stdout
        time.sleep(max(0, request.not_before - time.monotonic()))
        if not request.answer.set_running_or_notify_cancel():
            return
        watchdog = Timer(self._patience, process.kill)
        watchdog.daemon = True
        watchdog.start()
        try:
            print(json.dumps(request.subject), file=process.stdin, flush=True)
            line = process.stdout.readline()
        finally:
            watchdog.cancel()
        if not line:
            raise EOFError("the process that reads logs ended, or did not answer in time")
        answer = json.loads(line)
        self._complain(answer.get("fault"))
        request.answer.set_result(FailureReason(*answer["reason"]) if answer.get("reason") else None)

    def _complain(self, fault: str | None) -> None:
        self._fault.note(
            fault and f"Cannot read a task's log, so its failure is told without the error. {fault}"
        )
