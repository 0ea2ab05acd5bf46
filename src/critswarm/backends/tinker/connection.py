"""Wait for the SDK's requests: a bounded number at a time, and not for ever.

Nothing here sends a request again. The SDK does that, with back-off, under the request's own sequence
number, by which the service knows a gradient or an update that it has had already.
"""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

import tinker

from critswarm.backends.tinker.sdk_log import SdkLog, redacted
from critswarm.config.tinker import TinkerConfig
from critswarm.errors import Paused

_LOST, _AGAIN = "the connection to Tinker is lost", ". Run the same command again when it is back"
_LAST_TRY_SECONDS = 120
_OLD_SDK = " A self-hosted server may need the older SDK: pip install tinker==0.25.0"


class Failed(Paused):
    """A request ended in an error. It keeps nothing of the SDK's exception, which holds the key."""

    def __init__(self, error: BaseException) -> None:
        self.status: int | None = getattr(error, "status_code", None)
        self.detail = redacted(str(error) or type(error).__name__)[:500].rstrip(". ")
        hint = isinstance(error, AssertionError) or self.status == 422
        super().__init__(f"a request to Tinker failed: {self.detail}" + f".{_OLD_SDK}" * hint)


class Connection:
    def __init__(self, config: TinkerConfig, note: Callable[[str], None]) -> None:
        self._config, self._log = config, SdkLog(note)
        self._requests, self._seconds, self._patience = 0, 0.0, float(config.timeout)
        self.lost: str | None = None
        """Why nothing more is sent. Later requests would only queue behind the one that is stuck."""

    def call(self, request: Callable[[], Any], timeout: float | None = None) -> Any:
        """The result of a call that blocks, or returns a future, as each version of the SDK has it."""
        return self.gather([lambda: _in_thread(request)], timeout)[0]

    def gather(self, requests: Sequence[Callable[[], Any]], timeout: float | None = None) -> list[Any]:
        """Each request returns a future at once. The time-out starts again with every answer."""
        if self.lost:
            raise Paused(self.lost)
        timeout = min(timeout or self._patience, self._patience)
        results: list[Any] = [None] * len(requests)
        flying: dict[Future[Any], int] = {}
        sent, started = 0, time.perf_counter()
        try:
            while flying or sent < len(requests):
                while sent < len(requests) and len(flying) < self._config.concurrency:
                    flying[_plain(requests[sent]())] = sent
                    sent += 1
                if not (done := wait(flying, timeout, FIRST_COMPLETED).done):
                    self.lost = f"{_LOST}: it gave no answer for {timeout:g} s{_AGAIN}"
                    raise Paused(self.lost)
                for future in done:
                    if error := future.exception():
                        if isinstance(error, tinker.APIConnectionError):
                            self.lost = _LOST + _AGAIN
                            raise Paused(self.lost)
                        raise Failed(error)
                    results[flying.pop(future)] = future.result()
        finally:
            for future in flying:
                future.cancel()
            self._requests += sent
            self._seconds += time.perf_counter() - started
        return results

    def try_again(self) -> None:
        """Sampling can stall while the training client is well, so saving is worth one short try."""
        if self.lost:
            self.lost, self._patience = None, min(self._patience, _LAST_TRY_SECONDS)

    @property
    def last_warning(self) -> str:
        return self._log.last_warning

    def take(self) -> dict[str, float]:
        """The counts since the last call."""
        counts = {"requests": self._requests, "retries": self._log.retries}
        seconds, self._requests, self._log.retries, self._seconds = self._seconds, 0, 0, 0.0
        return {**counts, "queue_seconds": round(seconds, 3)}

    def close(self) -> None:
        self._log.close()


def _plain(future: Any) -> "Future[Any]":
    plain: Future[Any] = future.future() if isinstance(future, tinker.APIFuture) else future
    return plain


def _in_thread(request: Callable[[], Any]) -> "Future[Any]":
    """A daemon thread, so that a call that never returns cannot keep the process alive."""
    outcome: Future[Any] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            value = request()
            outcome.set_result(value.result() if isinstance(value, Future | tinker.APIFuture) else value)
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome
