"""Listen to the SDK's log, which is the only place where it tells of its retries."""

import logging
import os
import re
from collections.abc import Callable

_CREDENTIAL = re.compile(r"\b(tml-|eyJ)[\w.~+/=-]+|(?<=://)[^/\s]+(?=@)")
_FAILED = ("Encountered httpx.TimeoutException", "Encountered Exception")
_RESPONSE = re.compile(r'HTTP Response: \S+ \S+ "(409|429|5\d\d) ')
"""The statuses that the SDK retries, less 408, which is how the service says that a result is not ready."""


def redacted(text: str) -> str:
    """A server may quote the key in an error."""
    if key := os.environ.get("TINKER_API_KEY", "").strip():
        text = re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", "[hidden]", text)
    return _CREDENTIAL.sub("[hidden]", text)


class SdkLog(logging.Handler):
    """Counts failed attempts and passes warnings on. The rest, with its headers, reaches no other handler."""

    def __init__(self, note: Callable[[str], None]) -> None:
        super().__init__()
        self._note, self.retries, self.last_warning = note, 0, ""
        logging.getLogger("tinker._base_client").setLevel(logging.DEBUG)
        logger = logging.getLogger("tinker")
        # The null handler stays, for requests that fail after this one has gone.
        logger.handlers = [*(logger.handlers or [logging.NullHandler()]), self]
        logger.propagate = False

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self.last_warning = redacted(record.getMessage())
            self._note(f"Tinker: {self.last_warning}")
        elif record.msg in _FAILED or (
            str(record.msg).startswith("HTTP Response") and _RESPONSE.match(record.getMessage())
        ):
            self.retries += 1

    def close(self) -> None:
        logging.getLogger("tinker").removeHandler(self)
        super().close()
