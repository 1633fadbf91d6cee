"""Batches of a test's own choosing, through the loop."""

from vulcam.pipeline.loop import FrameLoop


def outcomes_of(pipeline, frames, times=1):
    """Each frame is a stream of its own, and all of them make one batch, this many times."""
    streams = [pipeline._new_stream() for _ in frames]
    batches = (
        [each.admit(each.upload(frame)) for each, frame in zip(streams, frames, strict=True)]
        for _ in range(times)
    )
    return [outcome for _, outcome in FrameLoop("ahead").run(batches)]
