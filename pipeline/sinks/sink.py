"""What every output has in common."""

from typing import Protocol

from vulcam.pipeline.result import Result


class Sink(Protocol):
    def write(self, source: str, result: Result) -> None:
        """Take the next result of the input named `source`. Raises `OutputError` if it cannot."""

    def close(self, *, finished: bool = True) -> None:
        """Release everything. A file gets its final name only if `finished`, and can be read either way."""
