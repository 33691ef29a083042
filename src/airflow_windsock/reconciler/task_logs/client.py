"""Asks the worker process what a try's log says, without making the engine wait."""

import logging
import sys
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from itertools import count
from queue import Empty, PriorityQueue
from subprocess import DEVNULL, PIPE, Popen
from threading import Thread, Timer
from typing import NamedTuple

from airflow_windsock.base import safe_errors
from airflow_windsock.reconciler.task_logs.protocol import ANSWER, REQUEST, LogAnswer, LogRequest

log = logging.getLogger(__name__)

COMMAND = (sys.executable, "-m", "airflow_windsock.reconciler.task_logs.worker")
TIMEOUT = 180  # seconds for an answer, which may have to wait for Airflow's import on a busy machine
IDLE = 600  # seconds until an unused worker is stopped, which frees the memory that Airflow takes in it


class _QueuedRequest(NamedTuple):
    rank: tuple[bool, bool]
    number: int
    request: LogRequest
    answer: Future[LogAnswer]


class Logs:
    """Reads one log at a time, the most urgent first, in a process that runs only when needed."""

    def __init__(
        self, command: Sequence[str] = COMMAND, timeout: float = TIMEOUT, idle: float = IDLE
    ) -> None:
        self._command = command
        self._timeout = timeout
        self._idle = idle
        self._requests: PriorityQueue[_QueuedRequest] = PriorityQueue()
        self._numbers = count()
        self._fault = safe_errors.FaultLog(log.warning)
        Thread(target=self._serve, daemon=True).start()

    def ask(self, request: LogRequest) -> Future[LogAnswer]:
        """Queue a request. Cancel the answer to skip the reading."""
        queued = _QueuedRequest(request.rank, next(self._numbers), request, Future())
        self._requests.put(queued)
        return queued.answer

    def _serve(self) -> None:
        while True:
            queued = self._requests.get()
            if queued.answer.cancelled():
                continue
            try:
                with Popen(self._command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL) as process:
                    try:
                        while True:
                            self._answer(process, queued)
                            queued = self._requests.get(timeout=self._idle)
                    finally:
                        process.kill()
            except Empty:
                continue
            except Exception as error:
                self._log_fault(fault := safe_errors.describe(error))
                with suppress(Exception):  # it may be cancelled
                    queued.answer.set_result(LogAnswer(fault=fault))

    def _answer(self, process: "Popen[bytes]", queued: _QueuedRequest) -> None:
        assert process.stdin
        assert process.stdout
        if not queued.answer.set_running_or_notify_cancel():
            return
        watchdog = Timer(self._timeout, process.kill)
        watchdog.daemon = True
        watchdog.start()
        try:
            process.stdin.write(REQUEST.dump_json(queued.request) + b"\n")
            process.stdin.flush()
            line = process.stdout.readline()
        finally:
            watchdog.cancel()
        if not line:
            raise EOFError("the process that reads logs ended, or did not answer in time")
        answer = ANSWER.validate_json(line)
        self._log_fault(answer.fault)
        queued.answer.set_result(answer)

    def _log_fault(self, fault: str | None) -> None:
        self._fault.note(fault and f"Cannot read a task's log, so its failure may have no reason. {fault}")
