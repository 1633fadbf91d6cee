"""Generated people for a whole pipeline: a frame holds its number, and a decoder looks its poses up."""

from functools import lru_cache, partial

import numpy as np

from tests.support.clips import write_clip
from tests.support.graphs import GraphBuilder
from tests.support.walks import filmed, walker
from vulcam import Detections, Pipeline, load_model
from vulcam.pipeline.capture.capturer import Capturer
from vulcam.pipeline.frame import Frame

SIZE = (192, 108)
_BITS, _VIEW_BITS = 24, 4
_CHUNK = 30  # frames that are generated at a time


def crowd(count, radius=1.5):
    """People who each walk about a place of their own on a circle."""

    def person(number, times):
        bearing = 2 * np.pi * number / count
        return walker(times, number, 0.35) + radius * np.array([np.cos(bearing), np.sin(bearing), 0])

    return [partial(person, number) for number in range(count)]


def errors(takes, people, start=0.0):
    """Takes x people: the nearest pose's mean error in metres, or inf; and its id, or 0."""
    rows = []
    for take in takes:
        rows.append([])
        for person in people:
            truth = person(np.array([take.timestamp + start]))[0]
            misses = [
                (np.linalg.norm(pose.room[:17, :3] - truth, axis=1)[pose.room[:17, 3] > 0].mean(), pose.id)
                for pose in take.poses
            ]
            rows[-1].append(min(misses, default=(np.inf, 0)))
    return np.array(rows)[..., 0], np.array(rows)[..., 1].astype(int)


def during_the_next_take(action, monkeypatch):
    """Call `action` once, just before a take is ready, as another thread might."""

    def completed(capturer, take):
        monkeypatch.setattr(Capturer, "_completed", original)
        action()
        return original(capturer, take)

    original = Capturer._completed
    monkeypatch.setattr(Capturer, "_completed", completed)


class Stage:
    """Each view may have its own start, in seconds, and its own rate."""

    def __init__(self, cameras, people=(walker,), starts=None, rates=None):
        self.cameras, self.people = cameras, people
        self._starts, self._rates = starts or [0.0] * len(cameras), rates or [30] * len(cameras)
        self._filmed = lru_cache(4 * len(cameras))(self._film)

    def pipeline(self, *other_models, **settings):
        graph = GraphBuilder()
        graph.Mul(graph.input(1, 3, *SIZE[::-1]), 2.0, name="stripes")
        model = load_model(
            graph.model("stripes"), card={"channel_order": "rgb", "mean": 0, "std": 255}, decoder=self._decode
        )
        return Pipeline([model, *other_models], backend="cpu", **settings)

    def frames(self, view, seconds):
        for index in range(round(seconds * self._rates[view])):
            bits = (index << _VIEW_BITS | view) >> np.arange(_BITS) & 1
            picture = np.full((*SIZE[::-1], 3), 90, np.uint8)
            picture[:4] = (255 * bits).repeat(SIZE[0] // _BITS)[:, None]
            yield Frame((picture,), index=index, timestamp=index / self._rates[view])

    def files(self, folder, *seconds):
        return [
            write_clip(
                folder / f"{camera.name}.mp4",
                pictures=(frame.planes[0] for frame in self.frames(view, length)),
                rate=self._rates[view],
                options={"preset": "ultrafast"},
            )
            for view, (camera, length) in enumerate(zip(self.cameras, seconds, strict=True))
        ]

    def _film(self, view, chunk):
        rate = self._rates[view]
        start = self._starts[view] + chunk * _CHUNK / rate
        camera = self.cameras[view].resized(SIZE)
        return filmed(camera, *self.people, seconds=_CHUNK / rate, start=start, rate=rate, seed=chunk)

    def _decode(self, outputs, size):
        step = SIZE[0] // _BITS
        number = int((outputs["stripes"][0, 0, 1, step // 2 :: step] > 1) @ (1 << np.arange(_BITS)))
        chunk, index = divmod(number >> _VIEW_BITS, _CHUNK)
        poses = self._filmed(number % (1 << _VIEW_BITS), chunk)[index].poses
        keypoints = np.array([pose.keypoints for pose in poses]).reshape(-1, 17, 3)
        return Detections(scores=keypoints[..., 2].mean(axis=1), keypoints=keypoints)
