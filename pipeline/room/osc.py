"""Takes as OSC messages. docs/outputs.md lists the addresses and their arguments."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from vulcam.pipeline.capture.take import RoomPose, Take
from vulcam.pipeline.result import Result
from vulcam.pipeline.sinks.osc import OscSink
from vulcam.pipeline.sinks.osc_messages import SIDE_NUMBERS, Message, VulcamMessages, count_messages

_KEYPOINTS_A_MESSAGE = 68  # so that it stays within 1,472 bytes, and crosses a network in one piece


class TakeMessages(VulcamMessages):
    """Points in the room have addresses of their own, so that no receiver takes metres for pixels."""

    def of(self, source: str, result: Any) -> Iterator[Message]:
        take: Take = result
        self._frame = frame = take.index
        yield "/vulcam/take", [frame, len(take.poses), len(take.hands), float(take.timestamp)]
        for place, pose in enumerate(take.poses):
            for first in range(0, len(pose.room), _KEYPOINTS_A_MESSAGE):
                yield "/vulcam/room", [frame, place, int(pose.id), first, *_numbers(pose, first)]
        for place, hand in enumerate(take.hands):
            whose = int(hand.owner or -1), SIDE_NUMBERS.get(hand.side or "", -1)
            yield "/vulcam/hand/room", [frame, place, int(hand.id), *whose, *_numbers(hand, 0)]
        yield from count_messages(frame, take.counts)
        things: dict[str, Any] = {"poses": take.poses, "hands": take.hands}
        yield from self._comings_and_goings(Result(frame, take.timestamp, 0, 0, **things))


class TakeOscSink(OscSink):
    def __init__(self, address: str) -> None:
        super().__init__(address)
        self._messages = defaultdict(TakeMessages)


def _numbers(pose: RoomPose, first: int) -> list[float]:
    return [float(pose.score), *pose.room[first : first + _KEYPOINTS_A_MESSAGE].ravel().tolist()]
