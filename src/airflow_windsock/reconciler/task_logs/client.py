"""Asks the worker process for the error in a try's log, without making the engine wait."""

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
TIMEOUT = 60  # seconds for an answer, which may have to wait for Airflow's import
IDLE = 600  # seconds until an unused worker is stopped, which frees the memory that Airflow takes in it

LogAnswer = Future[FailureReason | None]


class _LogRequest(NamedTuple):
    key: SnapshotKey
    not_before: float
    answer: LogAnswer


class Logs:
    """Reads one log at a time, in a worker process that runs only while there are requests."""

    def __init__(
        self, command: Sequence[str] = COMMAND, timeout: float = TIMEOUT, idle: float = IDLE
    ) -> None:
        self._command = command
        self._timeout = timeout
        self._idle = idle
        self._requests: SimpleQueue[_LogRequest] = SimpleQueue()
        self._fault = safe_errors.FaultLog(log.warning)
        Thread(target=self._serve, daemon=True).start()

    def ask(self, key: SnapshotKey, delay: float) -> LogAnswer:
        """Request the error in a try's log, after `delay`. Cancel the answer to skip the reading."""
        request = _LogRequest(key, time.monotonic() + delay, Future())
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
                self._log_fault(safe_errors.describe(error))
                with suppress(Exception):  # it may be cancelled
                    request.answer.set_result(None)

    def _answer(self, process: "Popen[str]", request: _LogRequest) -> None:
        assert process.stdin
        assert process.stdout
        time.sleep(max(0, request.not_before - time.monotonic()))
        if not request.answer.set_running_or_notify_cancel():
            return
        watchdog = Timer(self._timeout, process.kill)
        watchdog.daemon = True
        watchdog.start()
        try:
            print(json.dumps(request.key), file=process.stdin, flush=True)
            line = process.stdout.readline()
        finally:
            watchdog.cancel()
        if not line:
            raise EOFError("the process that reads logs ended, or did not answer in time")
        answer = json.loads(line)
        self._log_fault(answer.get("fault"))
        request.answer.set_result(FailureReason(*answer["reason"]) if answer.get("reason") else None)

    def _log_fault(self, fault: str | None) -> None:
        self._fault.note(fault and f"Cannot read a task's log, so its failure has no error text. {fault}")
