"""`--count`: the repetitions in each video, printed when it ends."""

import logging
from collections import defaultdict
from collections.abc import Collection
from typing import TYPE_CHECKING

import click

from vulcam.errors import UsageError
from vulcam.pipeline.measuring.joints import count_spec
from vulcam.pipeline.measuring.repetitions import USUAL_THRESHOLDS, Measured, RepetitionCounter
from vulcam.pipeline.result import Result

if TYPE_CHECKING:
    from vulcam.pipeline.pipeline import Pipeline

logger = logging.getLogger(__name__)

_USUAL = f"{USUAL_THRESHOLDS.low:g}:{USUAL_THRESHOLDS.high:g}"


def check_joints(pipeline: "Pipeline", joints: Collection[str]) -> None:
    # A user's decoder shows its skeleton only with its first pose.
    if not any(model.card and model.card.decoder for model in pipeline.models):
        pipeline._resolved.angles(joints)


class RepetitionSummary:
    """A `Summary` with a line for each person. With `to_stderr`, standard output is left to a table."""

    def __init__(self, text: str, *, to_stderr: bool) -> None:
        self._spec, self._to_stderr = count_spec(text), to_stderr
        self._counter = RepetitionCounter(*self._spec)
        self._owes_thresholds = self._spec.low is None
        # With no thresholds, it has the key that earlier releases recorded.
        self.key = f"count {self._spec}" + (f":{_USUAL}" if self._spec.low is None else "")
        # Given by hand, the usual thresholds do not adapt, so they need a key of their own.
        self.key += " only" * str(self._spec).endswith(f":{_USUAL}")

    def check(self, pipeline: "Pipeline") -> None:
        check_joints(pipeline, [self._spec.joint])

    def add(self, result: Measured) -> None:
        if isinstance(result, Result):
            whole = result.with_private()
            if whole.objects and not whole.skeletons and not {"hands", "faces"} & {*whole.kinds}:
                raise UsageError("--count needs keypoints, and the decoder gives only boxes.")
        self._counter.update(result)

    def take(self) -> list[str]:
        counter, self._counter = self._counter, RepetitionCounter(*self._spec)
        lines = []
        for id, count in sorted(counter.counts.items()):
            lines.append(f"id {id}: {count} repetition{'s' * (count != 1)}")
            if counter.movements[id].is_adapted:
                low, high = counter.thresholds(id)
                lines[-1] += f", between {low:.0f} and {high:.0f} degrees, from their own range"
        return lines or ["never seen clearly"]

    def show(self, source: str, lines: list[str]) -> None:
        for line in lines:
            click.echo(f"{source}: {self._spec.joint}, {line}", err=self._to_stderr)
        if self._owes_thresholds and any(line.endswith(("repetition", "repetitions")) for line in lines):
            self._owes_thresholds = False
            logger.info(
                "Unless its line says otherwise, a repetition takes %s under %g degrees from over %g.",
                *(self._spec.joint, *USUAL_THRESHOLDS[:2]),
            )


class CountPrinter:
    """A sink for a live session, which prints each source's counts when it is closed."""

    def __init__(self, text: str, *, to_stderr: bool) -> None:
        self._summaries = defaultdict[str, RepetitionSummary](
            lambda: RepetitionSummary(text, to_stderr=to_stderr)
        )

    def write(self, source: str, result: Measured) -> None:
        if getattr(result, "fresh", True):
            self._summaries[source].add(result)

    def close(self, *, finished: bool = True) -> None:
        for source, summary in self._summaries.items():
            summary.show(source, summary.take())
