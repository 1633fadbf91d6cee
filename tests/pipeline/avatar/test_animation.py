import json
import logging
import re
import struct
import tracemalloc

import numpy as np
import pytest

from tests.support.bodies import dancing, frame, posed, record
from vulcam.errors import OutputError, UsageError
from vulcam.pipeline.avatar.animation import AnimationSink
from vulcam.pipeline.sinks import people_files


def read_bvh(path):
    """The seconds between frames, and the rows."""
    count, seconds, rows = re.search(
        r"Frames: (\d+)\nFrame Time: (\S+)\n(.*)", path.read_text(), re.DOTALL
    ).groups()
    return float(seconds), np.array(rows.split(), float).reshape(int(count), 3 + 3 * 55)


def read_gltf(path):
    """The JSON and the buffer."""
    data = path.read_bytes()
    (size,) = struct.unpack_from("<I", data, 12)
    return json.loads(data[20 : 20 + size]), data[28 + size :]


def rotations_in(path):
    """Bones x frames x 4, of a glTF."""
    gltf, buffer = read_gltf(path)
    outputs = (gltf["accessors"][each["output"]] for each in gltf["animations"][0]["samplers"])
    views = (gltf["bufferViews"][each["bufferView"]] for each in outputs if each["type"] == "VEC4")
    return np.array([np.frombuffer(buffer, "<4f4", x["byteLength"] // 16, x["byteOffset"]) for x in views])


def walk(times, id=1):
    """At a metre a second, so that x tells the time."""
    return [frame(time, posed(id, (time, 1, id))) for time in times]


def visits(seconds, rate=10, **stays):
    """`p3=(1, 2)` is person 3, from the first second to the second."""
    for time in np.arange(seconds * rate) / rate:
        ids = [int(name[1:]) for name, (start, end) in stays.items() if start <= time < end]
        yield frame(time, *(posed(id, (time, 1, id)) for id in ids))


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize(
    ("times", "rate"),
    [
        (np.arange(120) / 25, 25),
        (np.round(np.arange(120) / 60, 3), 60),
        (np.arange(120) * 1001 / 30000, 30),
        (np.delete(np.arange(120), [5, 6, 7, 30, 50, 51, 90]) / 30, 30),
        (np.arange(120) / 30 + np.random.default_rng(0).uniform(0, 0.006, 120), 30),
    ],
    ids=["even", "milliseconds", "NTSC", "dropped frames", "jitter"],
)
def test_frames_come_at_an_even_rate(tmp_path, times, rate):
    seconds, rows = read_bvh(record(tmp_path / "a.bvh", walk(times + 50)))
    assert seconds == pytest.approx(1 / rate)
    assert len(rows) == round((times[-1] - times[0]) * rate) + 1
    assert rows[:-1, 0] == pytest.approx(50 + times[0] + np.arange(len(rows) - 1) / rate, abs=2e-4)


@pytest.mark.parametrize("restart", [0, 1e6], ids=["back", "forward"])
def test_a_clock_that_jumps_leaves_no_hole(tmp_path, restart):
    times = np.arange(60) / 30
    assert len(read_bvh(record(tmp_path / "a.bvh", walk([*times, *times + restart])))[1]) == 120


def test_someone_who_is_unseen_holds_still_and_then_moves_to_where_they_return(tmp_path):
    times = np.arange(60) / 10
    frames = [
        each if 1 <= each.timestamp <= 2 or each.timestamp >= 5 else frame(each.timestamp)
        for each in walk(times)
    ]
    rows = read_bvh(record(tmp_path / "a.bvh", frames))[1]
    assert rows[:, 0] == pytest.approx(np.interp(times, [1, 2, 4.5, 5, 6], [1, 2, 2, 5, 6]))


def test_each_person_who_stays_gets_a_file_that_lines_up_with_the_clip(tmp_path, caplog):
    caplog.set_level(logging.INFO, "vulcam")
    record(tmp_path / "a.bvh", visits(5, p1=(0, 0.9), p2=(2, 3), p7=(1, 5)))
    assert names(tmp_path) == ["a-2.bvh", "a.bvh"]
    main, other = (read_bvh(tmp_path / name)[1] for name in ("a.bvh", "a-2.bvh"))
    assert main[25, :3].tolist() == [2.5, 1, 7]
    assert other[25, :3].tolist() == [2.5, 1, 2]
    assert (len(main), len(other)) == (50, 30)
    assert "seen for under a second: 1." in caplog.text


def test_dropped_frames_do_not_shorten_a_stay(tmp_path):
    frames = list(visits(5, p1=(0, 5), p2=(2, 3)))
    record(tmp_path / "a.bvh", frames[:22] + frames[25:])
    assert names(tmp_path) == ["a-2.bvh", "a.bvh"]


def test_a_late_passer_by_gets_a_short_file_and_its_time_is_said(tmp_path, caplog):
    caplog.set_level(logging.INFO, "vulcam")
    record(tmp_path / "a.bvh", visits(100, rate=2, p1=(80, 100), p2=(90, 92)))
    assert read_bvh(tmp_path / "a-2.bvh")[1][:, 0].tolist() == [90, 90.5, 91, 91.5]
    assert len(read_bvh(tmp_path / "a.bvh")[1]) == 200
    assert "a-2.bvh begins 90.00 s into" in caplog.text


def test_quaternions_keep_their_sign_across_frames_and_chunks(tmp_path, monkeypatch):
    times = np.arange(150) / 30 + np.random.default_rng(0).uniform(0, 0.01, 150)
    frames = [frame(time, dancing(time)) for time in times]
    whole = record(tmp_path / "whole.glb", frames)
    monkeypatch.setattr(people_files, "_CHUNK_FRAMES", 7)
    assert record(tmp_path / "parts.glb", frames).read_bytes() == whole.read_bytes()
    rotations = rotations_in(whole)
    assert rotations.shape == (55, 150, 4)
    assert np.linalg.norm(rotations, axis=-1) == pytest.approx(1, abs=1e-6)
    assert (rotations[:, 1:] * rotations[:, :-1]).sum(axis=-1).min() > 0.99


@pytest.mark.parametrize(
    ("bone", "axis"),
    [
        ("hips", (0.02, 1, 0.02)),
        ("hips", (0, 0, 1)),
        ("leftUpperLeg", (-1, 0.1, 0.1)),
        ("leftLowerArm", (0.1, -1, 0.1)),
        ("leftUpperArm", (0.1, -1, 0.1)),
        ("leftUpperArm", (0.1, 0.1, 1)),
    ],
    ids=["spin", "cartwheel", "thigh", "elbow", "arm forward", "arm up"],
)
def test_euler_angles_never_jump(tmp_path, monkeypatch, bone, axis):
    monkeypatch.setattr(people_files, "_CHUNK_FRAMES", 16)
    frames = [frame(step / 30, posed(**{bone: np.multiply(axis, 7 * step)})) for step in range(110)]
    angles = read_bvh(record(tmp_path / "a.bvh", frames))[1][:, 3:]
    assert abs(np.diff(angles, axis=0)).max() < 10
    assert abs(angles).max() > 720


def test_a_vrma_is_whole_after_univrm_has_deleted_its_expressions_nodes(tmp_path):
    gltf, _ = read_gltf(record(tmp_path / "a.vrma", [frame(0, dancing(0))]))
    extension = gltf["extensions"]["VRMC_vrm_animation"]
    deleted = [each["node"] for group in extension["expressions"].values() for each in group.values()]
    targets = [channel["target"]["node"] for channel in gltf["animations"][0]["channels"]]
    kept = {*targets, extension["lookAt"]["node"], gltf["scenes"][0]["nodes"][0]} - {*deleted}
    assert max(kept) < min(deleted)
    assert [node for node in targets if node in deleted] == sorted(deleted)  # It goes by the channels.


@pytest.mark.parametrize("suffix", [".glb", ".bvh"])
def test_a_long_clip_needs_little_memory(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(people_files, "_CHUNK_FRAMES", 32)
    body, peaks = dancing(1), []
    for count in (100, 2100):
        tracemalloc.start()
        record(tmp_path / f"{count}{suffix}", (frame(number / 30, body) for number in range(count)))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 2000 * 100  # A frame's numbers are over 1,000 bytes.


@pytest.mark.parametrize("taken", ["a.bvh", "a.bvh.partial", "a-2.bvh", "a-31.bvh", "a-2.bvh.partial"])
def test_nothing_is_replaced_without_overwrite(tmp_path, caplog, taken):
    (tmp_path / taken).write_text("mine")
    with pytest.raises(OutputError, match=re.escape(taken)):
        AnimationSink(tmp_path / "a.bvh")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    record(tmp_path / "a.bvh", visits(3, p1=(0, 3), p2=(0, 2)), overwrite=True)
    assert read_bvh(tmp_path / "a-2.bvh")[1][0, 2] == 2
    assert ("Not from this recording" in caplog.text) == (taken == "a-31.bvh")


def test_similar_names_are_no_obstacle(tmp_path):
    for name in ("a-2.glb", "a-b.bvh", "ba-2.bvh", "a-2-2.bvh", "a-02.bvh"):
        (tmp_path / name).touch()
    assert record(tmp_path / "a.bvh", walk([0])).exists()


def test_a_file_that_appears_meanwhile_stays_and_so_does_the_recording(tmp_path):
    sink = AnimationSink(tmp_path / "a.bvh")
    for each in visits(3, p1=(0, 3), p2=(0, 2)):
        sink.write("clip.mp4", each)
    (tmp_path / "a-2.bvh").write_text("mine")
    with pytest.raises(OutputError, match=r"a-2\.bvh exists"):
        sink.close()
    assert names(tmp_path) == ["a-2.bvh", "a-2.bvh.partial", "a.bvh"]
    assert (tmp_path / "a-2.bvh").read_text() == "mine"


def test_an_unfinished_clip_is_readable_under_partial_names(tmp_path):
    sink = AnimationSink(tmp_path / "a.bvh")
    for each in visits(3, p1=(0, 3), p2=(0, 2)):
        sink.write("clip.mp4", each)
    sink.close(finished=False)
    assert names(tmp_path) == ["a-2.bvh.partial", "a.bvh.partial"]
    assert len(read_bvh(tmp_path / "a.bvh.partial")[1]) == 30


def test_where_nobody_was_seen_that_is_said(tmp_path, caplog):
    record(tmp_path / "a.glb", visits(2))
    assert names(tmp_path) == []
    assert re.search(r"Nobody was seen in clip\.mp4, so .*a\.glb is not written", caplog.text)


def test_another_format_is_refused_with_the_choice(tmp_path):
    with pytest.raises(UsageError, match=r"\.glb \.vrma \.bvh"):
        AnimationSink(tmp_path / "a.fbx")
    assert record(tmp_path / "new" / "A.BVH", walk([0])).read_text().startswith("HIERARCHY\nROOT hips\n")
