"""Frames from a source straight into a video sink, with no model between them."""

from tests.support import ffmpeg
from vulcam.pipeline.result import Result
from vulcam.pipeline.sinks.video import VideoSink
from vulcam.pipeline.sources.video import VideoSource


def shown(picture, time=0.0, duration=None):
    return Result(0, time, picture.shape[1], picture.shape[0], rendered=picture, duration=duration)


def transcode(original, path, *span):
    with VideoSource(original, *span) as source, VideoSink(path, source) as sink:
        for frame in source:
            sink.write("", shown(frame.to_bgr(), frame.timestamp, frame.duration))
    return ffmpeg.probe(path)
