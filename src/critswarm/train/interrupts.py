"""Turn Ctrl-C and SIGTERM into an exception, at a moment when the learner's state can be saved."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

_ECHO_SECONDS = 1.0
"""A signal to a process group can arrive twice, because a wrapper such as `timeout` passes its copy on."""


class Interrupts:
    """Ctrl-C raises `KeyboardInterrupt` and SIGTERM raises `SystemExit`, as callers expect."""

    def __init__(self, note: Callable[[str], None]) -> None:
        self._note = note
        self._previous: dict[int, Any] = {}
        self._received: int | None = None
        self._received_at = 0.0
        self.midway = False
        """Whether deferred work has begun and not ended."""

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._previous = {n: signal.signal(n, self._handle) for n in (signal.SIGINT, signal.SIGTERM)}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    @contextmanager
    def deferred(self, *, stopping: bool = False) -> Iterator[None]:
        """Let this work finish first, unless Ctrl-C is pressed again."""
        self.midway = True
        yield
        self.midway = False
        if self._received and not stopping:
            raise _exception(self._received)

    def _handle(self, number: int, _: object) -> None:
        first, now = self._received is None, time.monotonic()
        if not first and now - self._received_at < _ECHO_SECONDS:
            return
        self._received, self._received_at = number, now
        if not self.midway or (number == signal.SIGINT and not first):
            raise _exception(number)
        # Another message may be under way. Or Ctrl-C ended the `tee` that we write to, at which rich exits.
        with suppress(RuntimeError, OSError, SystemExit):
            self._note("Stopping after this step. Ctrl-C again stops at once, without saving.")


def _exception(number: int) -> BaseException:
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
