"""What every output has in common."""

from typing import TYPE_CHECKING, Protocol

from vulcam.pipeline.result import Result

if TYPE_CHECKING:
    from vulcam.pipeline.pipeline import Pipeline


class Sink(Protocol):
    def write(self, source: str, result: Result) -> None:
        """Take the next result of the input named `source`. Raises `OutputError` if it cannot."""

    def close(self, *, finished: bool = True) -> None:
        """Release everything. A file gets its final name only if `finished`, and can be read either way."""


class Summary(Protocol):
    """A few lines about each input of a batch. The resume record keeps them, to show when it is skipped."""

    #: Names it in the record, with its options. An input that was finished without it is done again.
    key: str

    def check(self, pipeline: "Pipeline") -> None:
        """Raise UsageError if the pipeline's results cannot give it."""

    def add(self, result: Result) -> None: ...

    def take(self) -> list[str]:
        """The lines for the results that were added since the last call."""

    def show(self, source: str, lines: list[str]) -> None: ...
