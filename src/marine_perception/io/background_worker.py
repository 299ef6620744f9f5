"""Runs jobs on a background thread. Encoders release the GIL, so writing overlaps with inference."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

_MAX_PENDING_JOB_COUNT = 3  # each may hold a frame; more only costs memory


class BackgroundWorker:
    """Runs jobs in order on one thread. A job's exception is raised in the caller, and no later job runs."""

    def __init__(self, thread_name: str) -> None:
        self.busy_s = 0.0  # total duration of the completed jobs
        self._executor = ThreadPoolExecutor(1, thread_name)
        self._pending_jobs: deque[Future[None]] = deque()
        self._has_failed = False

    def submit(self, job: Callable[[], None]) -> None:
        """Queue `job`, and block while the queue is full."""
        self._pending_jobs.append(self._executor.submit(self._run_job, job))
        while len(self._pending_jobs) > _MAX_PENDING_JOB_COUNT:
            self._pending_jobs.popleft().result()

    def close(self) -> None:
        """Wait for all jobs, and stop the thread."""
        self._executor.shutdown()
        while self._pending_jobs:
            self._pending_jobs.popleft().result()

    def _run_job(self, job: Callable[[], None]) -> None:
        if self._has_failed:
            return
        start_time_s = time.perf_counter()
        try:
            job()
        except BaseException:
            self._has_failed = True
            raise
        self.busy_s += time.perf_counter() - start_time_s
