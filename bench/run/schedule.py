"""Trials side by side. They wait on sandboxes and on models, so threads are enough."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence

from bench.core.closing import Closing
from bench.core.errors import HostError
from bench.core.outages import Outages
from bench.results import Key, Record
from bench.results.journal import Journal

BACKLOG = 64  # records that may wait for a slow disk


class Schedule(Closing):
    """Only the caller's thread writes the journal, so a trial that Ctrl-C cut short is never recorded as failed."""

    def __init__(self) -> None:
        self._stopped = threading.Event()
        self._room = threading.Semaphore(BACKLOG)
        self._threads: list[threading.Thread] = []

    def close(self) -> None:
        """Call this after the host is closed: that is what ends the trials in flight."""
        deadline = time.monotonic() + 2
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def run(
        self,
        keys: Sequence[Key],
        work: Callable[[Key], Record],
        jobs: int,
        journal: Journal,
        outages: Outages,
        on_record: Callable[[Record], None] | None,
    ) -> None:
        """Raises HostError, once the trials in flight are recorded, if an outage has left some unstarted."""
        waiting = deque(keys)
        finished: queue.SimpleQueue[Record | BaseException | None] = queue.SimpleQueue()  # None: a thread has ended

        def serve() -> None:
            try:
                while waiting and outages.admit() and not self._stopped.is_set():
                    try:
                        key = waiting.popleft()
                    except IndexError:  # another thread took the last
                        break
                    finished.put(work(key))
                    self._room.acquire()
                finished.put(None)
            except OSError as error:
                finished.put(journal.cannot_write(error))
            except BaseException as error:
                finished.put(error)

        try:
            self._start(serve, min(jobs, len(keys)))
            working = len(self._threads)
            while working:
                batch = [finished.get()]
                while not finished.empty():
                    batch.append(finished.get())
                if records := [each for each in batch if isinstance(each, Record)]:
                    journal.append(records)
                    self._room.release(len(records))
                working -= sum(each is None for each in batch)
                for each in batch:
                    if isinstance(each, BaseException):
                        raise each
                    if each and on_record:
                        on_record(each)
            if waiting:
                raise HostError(f"the run was stopped, because {outages.stopped}")
        finally:
            self._stopped.set()
            self._room.release(len(self._threads) + 1)

    def _start(self, serve: Callable[[], None], jobs: int) -> None:
        for _ in range(jobs):
            thread = threading.Thread(target=serve, name="trial", daemon=True)
            try:
                thread.start()
            except RuntimeError:
                raise HostError(f"this machine cannot start {jobs} threads; lower --jobs") from None
            self._threads.append(thread)
