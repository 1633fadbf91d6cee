"""`Pipeline.streams` with several processes."""

import multiprocessing
import os
import pickle
import subprocess
import sys
import time
from itertools import count, islice
from pathlib import Path

import numpy as np
import pytest

import vulcam
from tests.pipeline.scheduling.test_streams import by_name, walk
from tests.support.clips import write_clip
from tests.support.toys import dot_model, room
from vulcam import DeviceError, Pipeline, SourceError, UsageError, compare_results
from vulcam.models.families.custom import DecoderError

FRAMES = walk((96, 64), 20)


class Endless:
    """It can be pickled, and notes its process and how far it has been read."""

    def __init__(self, note):
        self.note = note

    def __iter__(self):
        for number in count():
            with self.note.open("a") as file:
                print(os.getpid(), file=file)
            yield FRAMES[number % 2]


class OwnError(Exception):
    def __init__(self, camera, reason):
        super().__init__(f"{camera} is {reason}")


class Failing:
    def __iter__(self):
        raise OwnError("door", "dark")


class Crashing:
    def __iter__(self):
        os._exit(7)


@pytest.fixture
def pipeline():
    with Pipeline(dot_model(), backend="cpu", size=65, outputs="poses") as pipeline:
        yield pipeline
    assert not multiprocessing.active_children()


def test_each_stream_equals_running_it_alone(backend, tmp_path):
    clip = write_clip(tmp_path / "clip.mp4", pictures=walk((96, 64), 40, 14), rate=30)
    sources = {"a": FRAMES, ("b", 1): walk((64, 96), 30, 3), object(): clip}
    with Pipeline(dot_model(), backend=backend, size=65, precision="f32", effect="blur") as pipeline:
        together = by_name(pipeline.streams(sources, first_id=5, processes=2))
        for name, source in sources.items():
            alone = list(pipeline.stream(source, first_id=5))
            assert alone[0].poses[0].id == 5 and not compare_results(alone, together[name])
            assert abs(alone[-1].rendered.astype(int) - together[name][-1].rendered).mean() < 0.1


def test_a_source_that_fails_or_a_process_that_dies_ends_no_other(pipeline, caplog):
    seen = []
    with pytest.raises((SourceError, DeviceError)):
        for name, _ in pipeline.streams({"none": "no.mp4", "dies": Crashing(), "ok": FRAMES}, processes=2):
            seen.append(name)
    assert seen == ["ok"] * len(FRAMES)
    assert "none has failed" in caplog.text and "dies. A worker process ended with code 7" in caplog.text


def test_an_error_that_cannot_be_pickled_comes_as_words(pipeline):
    results = pipeline.streams({"fails": Failing(), "ok": FRAMES}, processes=2)
    assert len(list(islice(results, len(FRAMES)))) == len(FRAMES)
    with pytest.raises(vulcam.VulcamError, match="OwnError: door is dark"):
        next(results)


def test_changes_reach_the_processes_which_stay_near_and_end_with_the_reader(pipeline, tmp_path):
    results = pipeline.streams({name: Endless(tmp_path / name) for name in "ab"}, processes=2)
    read = []
    while len(set(read)) < 2:
        read.append(next(results)[0])
    time.sleep(0.5)  # in which they could run far ahead
    notes = {name: (tmp_path / name).read_text().split() for name in "ab"}
    assert all(len(notes[name]) < read.count(name) + 8 for name in "ab")
    assert len({notes["a"][0], notes["b"][0], str(os.getpid())}) == 3
    pipeline.update(effect="skeleton")
    changed = (name for name, result in islice(results, 2000) if result.rendered is not None)
    assert all(any(name == each for each in changed) for name in "ab")
    results.close()


def test_no_picture_shows_the_room_once_hiding_is_on_and_no_frame_is_lost(pipeline):
    frames = [room((96, 64), seed) // 4 for seed in range(30)]
    pipeline.update(effect="skeleton")
    results = pipeline.streams(dict.fromkeys("abcd", frames), processes=2)
    before = list(islice(results, 6))
    time.sleep(0.5)  # in which they draw ahead
    pipeline.update(background="blue", effect=())
    after = list(results)
    assert all(np.ptp(result.rendered[..., 1]) > 20 for _, result in before)
    assert not any(np.ptp(result.rendered[..., 1]) for _, result in after)
    for own in by_name(before + after).values():
        assert [result.index for result in own] == [*range(30)]
        assert own[-1].rendered[0, 0].tolist() == [255, 0, 0]


def test_large_changes_of_settings_do_not_deadlock_with_large_results(pipeline):
    """Each is more than a pipe holds."""
    frames = [np.zeros((480, 640, 3), np.uint8)] * 12
    pipeline.update(background=frames[0])
    shades = []
    for shade, (_, result) in enumerate(pipeline.streams(dict.fromkeys("abcd", frames), processes=2), 1):
        shades.append(result.rendered[0, 0, 0])
        pipeline.update(background=frames[0] + shade)
        time.sleep(0.02)  # A slow reader lets the pipes fill.
    assert len(shades) == 48 and 0 < shades[-1] < 48


def test_what_cannot_go_to_another_process_is_refused_at_once(pipeline, gpu):
    with pytest.raises(UsageError, match="picklable"):
        pipeline.streams({"a": (frame for frame in FRAMES)}, processes=2)
    with pytest.raises(UsageError, match="whole number"):
        pipeline.streams({"a": FRAMES}, processes=0)
    with Pipeline(dot_model(), device=gpu.device) as sharing, pytest.raises(UsageError, match="device"):
        sharing.streams({"a": FRAMES}, processes=2)


def test_a_script_without_a_main_guard_is_told_so(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import numpy, vulcam; from tests.support.toys import dot_model\n"
        "frames = [numpy.zeros((720, 1280, 3), numpy.uint8)]\n"
        "list(vulcam.Pipeline(dot_model(), backend='cpu').streams({'a': frames}, processes=2))\n"
    )
    path = os.pathsep.join([str(Path(__file__).parents[2]), *sys.path])
    done = subprocess.run(
        [sys.executable, script],
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert "WorkerLostError" in done.stderr.splitlines()[-1] and "__main__" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    "error", [DecoderError("mine", "no", 3), vulcam.JobTimeoutError(), SourceError("Gone.")]
)
def test_errors_come_through_pickling_whole(error):
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))
