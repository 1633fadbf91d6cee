"""`--count`: the repetitions in each video, printed when it ends."""

from typing import TYPE_CHECKING

import click

from vulcam.errors import UsageError
from vulcam.models.angles import ALL_ANGLES
from vulcam.pipeline.measuring.repetitions import RepetitionCounter
from vulcam.pipeline.result import Result

if TYPE_CHECKING:
    from vulcam.pipeline.pipeline import Pipeline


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


class RepetitionSummary:
    """A `Summary` with a line for each person. With `to_stderr`, standard output is left to a table."""

    def __init__(self, text: str, *, to_stderr: bool) -> None:
        self._text, self._to_stderr = text, to_stderr
        self._counter = counter = counter_from(text)
        self.key = f"count {counter.joint}:{counter.low:g}:{counter.high:g}"

    def check(self, pipeline: "Pipeline") -> None:
        joint = self._counter.joint
        if joint == ALL_ANGLES:
            raise UsageError("--count takes one joint, such as left_knee. Repeat it for more.")
        # A user's decoder shows its skeleton only with its first pose.
        if not any(model.card and model.card.decoder for model in pipeline.models):
            pipeline._resolved.angles([joint])

    def add(self, result: Result) -> None:
        result = result.with_private()
        if result.objects and not result.skeletons and not {"hands", "faces"} & {*result.kinds}:
            raise UsageError("--count needs keypoints, and the decoder gives only boxes.")
        self._counter.update(result)

    def take(self) -> list[str]:
        counts, self._counter = sorted(self._counter.counts.items()), counter_from(self._text)
        lines = [f"id {person}: {count} repetition{'s' * (count != 1)}" for person, count in counts]
        return lines or ["never seen clearly"]

    def show(self, source: str, lines: list[str]) -> None:
        for line in lines:
            click.echo(f"{source}: {self._counter.joint}, {line}", err=self._to_stderr)
