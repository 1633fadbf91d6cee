"""Frames of many streams, a round at a time, so that each network sees them as one batch.

All of it runs on the caller's thread: threads would only take turns at the GIL. The GPU works on one
round while the last one is decoded and the next is uploaded.
"""

import logging
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from itertools import chain
from typing import Any, NamedTuple

from vulcam.models.family import Outputs
from vulcam.pipeline.flow import PendingFrame
from vulcam.pipeline.frame import Frame
from vulcam.pipeline.inference.ops import Run
from vulcam.pipeline.inference.tasks import Steps, Task, outputs_of, together
from vulcam.pipeline.programs import ProgramCache
from vulcam.pipeline.result import Result
from vulcam.pipeline.scheduling.delay import Delay
from vulcam.pipeline.stream import Stream

logger = logging.getLogger(__name__)


class Ending(NamedTuple):
    """The last thing that a stream gives, with the error that ended it early, if one did."""

    error: Exception | None = None


class Participant:
    """A stream that takes part in rounds. Subclasses add where its frames come from, and where they go."""

    def __init__(self, stream: Stream) -> None:
        self.stream, self.delay = stream, Delay(stream)

    def note_uploaded(self) -> None:
        """Called once a round's frames have been read, so that their memory may be used again."""


#: A participant's next frame, or its end.
Arrival = tuple[Any, Frame | Ending]


def in_rounds(
    programs: ProgramCache, rounds: Iterable[Iterable[Arrival]]
) -> Iterator[tuple[Any, Result | Ending]]:
    """Each participant's results in order, and then its ending. One that fails ends alone.

    A round may hold several frames of one stream. A round's results come out after the next has begun, so
    give an empty one before waiting for frames.
    """
    waves: deque[_Wave] = deque()
    for arrivals in chain(rounds, [()]):
        earlier = len(waves)
        waves += _submitted(programs, arrivals)
        while earlier:
            # A second stage runs while the caller has the results of the wave before.
            group = [waves.popleft() for _ in range(1 if waves[0].has_second_stage else earlier)]
            earlier -= len(group)
            participants = [participant for wave in group for participant in wave.collect()]
            if waves:
                waves[0].look_ahead()
            del group  # It holds its frames' memory.
            for participant in dict.fromkeys(participants):
                yield from _due_results(participant)


def _due_results(participant: Participant) -> Iterator[tuple[Participant, Result | Ending]]:
    """Each is drawn only when it is asked for, so that it follows the settings of that moment."""
    delay, ending = participant.delay, Ending()
    try:
        while result := delay.next_result():
            yield participant, result
    except Exception as error:
        delay.end()
        ending = Ending(error)
    if delay.has_ended:
        yield participant, ending


def _one_submit(programs: ProgramCache, frames: int) -> AbstractContextManager[object]:
    """A lone frame's commands are the same each time, so they can be recorded while the GPU is busy."""
    return programs.one_submit() if frames > 1 else nullcontext()


def _submitted(programs: ProgramCache, arrivals: Iterable[Arrival]) -> list["_Wave"]:
    """Upload a round's frames, and start the networks that need nothing but a frame."""
    waves: list[_Wave] = []
    turns: Counter[Participant] = Counter()
    with programs.one_submit():
        for participant, arrival in arrivals:
            if turns[participant] == len(waves):
                waves.append(_Wave(programs))
            waves[turns[participant]].add(participant, arrival)
            turns[participant] += 1
        runs = [run for wave in waves for run in wave.first_runs()]
        hurried = any(participant.stream.hurried for participant in turns)
        with _or_one_by_one():
            opening = Task(outputs_of(runs), "ahead", hurried=hurried)
            first = 0
            for wave in waves:
                wave.opening, wave.first, wave.hurried = opening, first, hurried
                first += sum(wave.counts)
    for participant in turns:
        participant.note_uploaded()
    return waves


class _Wave:
    """At most one frame of each stream. Past its opening runs, a frame needs the one before it tracked."""

    def __init__(self, programs: ProgramCache) -> None:
        self._programs = programs
        self._members: list[tuple[Participant, PendingFrame | Ending]] = []
        self._steps: list[Steps[Any]] = []
        self._task: Task[Any] | None = None
        self._is_found = self.has_second_stage = False
        #: The whole round's opening runs, the place of this wave's first, and how many each frame has.
        self.opening: Task[list[Outputs]] | None = None
        self.first = 0
        self.counts: list[int] = []
        self.hurried = False

    def __len__(self) -> int:
        return len(self._members)

    def add(self, participant: Participant, arrival: Frame | Ending) -> None:
        member: PendingFrame | Ending
        if isinstance(arrival, Ending):
            member = arrival
        else:
            try:
                member = PendingFrame(participant.stream, arrival, "ahead", shared=self._steps)
                self.has_second_stage |= member.request.has_second_stage
            except Exception as error:
                member = Ending(error)
        self._members.append((participant, member))

    def first_runs(self) -> list[Run]:
        asked = [next(steps) for steps in self._steps]
        self.counts = [*map(len, asked)]
        return [*chain.from_iterable(asked)]

    def look_ahead(self) -> None:
        """Start the second stage, if there is one. The wave before must have been collected."""
        if self.has_second_stage:
            self._start()

    def finish(self) -> None:
        """Run the shared steps to their end."""
        self._start()
        task, self._task = self._task, None
        if task is not None:
            with _or_one_by_one():
                task.result()
                self._is_found = True

    def collect(self) -> list[Participant]:
        """Track the frames. Returns the participants that may now have results."""
        self.finish()
        members = [(each, member) for each, member in self._members if not each.delay.has_ended]
        for participant, member in members:
            delay = participant.delay
            try:
                if isinstance(member, Ending):
                    delay.end(member.error)
                else:
                    if not self._is_found:
                        member.restart()
                    delay.add(member)
                delay.track()
            except Exception as error:
                delay.end(error)
        return [participant for participant, _ in members]

    def _start(self) -> None:
        opening, self.opening = self.opening, None
        if opening is None:
            return
        with _or_one_by_one():
            outputs, first, resumed = opening.result(), self.first, []
            for steps, count in zip(self._steps, self.counts, strict=True):
                resumed.append(_resumed(steps, outputs[first : first + count]))
                first += count
            with _one_submit(self._programs, len(self)):
                task = Task(together(resumed), "ahead", hurried=self.hurried)
            self._task = task


@contextmanager
def _or_one_by_one() -> Iterator[None]:
    """After a failure in shared work, each frame runs by itself, which shows whose failure it is."""
    try:
        yield
    except Exception:
        logger.debug("A batch failed, so its frames run one by one.", exc_info=True)


def _resumed(steps: Steps[Any], outputs: list[Outputs]) -> Steps[None]:
    """The rest of `steps`, which is waiting for these outputs."""
    with suppress(StopIteration):
        while True:
            outputs = yield steps.send(outputs)
