"""`--count`: the repetitions in each video, printed when it ends."""

import click

from vulcam.errors import UsageError
from vulcam.pipeline.measuring.repetitions import RepetitionCounter
from vulcam.pipeline.result import Result


def counter_from(text: str) -> RepetitionCounter:
    """For JOINT or JOINT:LOW:HIGH."""
    joint, *thresholds = text.split(":")
    try:
        low, high = map(float, thresholds) if thresholds else (None, None)
    except ValueError:
        raise UsageError(
            f"--count takes JOINT or JOINT:LOW:HIGH, such as left_knee:100:150, not {text!r}."
        ) from None
    return RepetitionCounter(joint) if low is None or high is None else RepetitionCounter(joint, low, high)


class CountSink:
    """Prints a line for each person. With `to_stderr`, standard output is left to a table."""

    def __init__(self, text: str, *, to_stderr: bool) -> None:
        self._text, self._to_stderr = text, to_stderr
        self.counter = counter_from(text)
        self._source: str | None = None

    def write(self, source: str, result: Result) -> None:
        if source != self._source:
            self.close()
            self._source, self.counter = source, counter_from(self._text)
        self.counter.update(result.with_private())

    def close(self, *, finished: bool = True) -> None:
        if self._source is not None and finished:
            lines = [
                f"id {person}: {count} repetition{'s' * (count != 1)}"
                for person, count in sorted(self.counter.counts.items())
            ]
            for line in lines or ["never seen clearly"]:
                click.echo(f"{self._source}: {self.counter.joint}, {line}", err=self._to_stderr)
        self._source = None
