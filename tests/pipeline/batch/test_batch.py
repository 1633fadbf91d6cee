"""Nothing is lost: what a batch may replace, and how it resumes."""

import json
import os
import shutil
import sys
from pathlib import Path

import cv2
import pytest

from tests.support.clips import scene, write_clip
from tests.support.held import held_open
from tests.support.models import pose_model
from vulcam import DeviceError, OutputError, Pipeline, UsageError
from vulcam.models.folders import cache_folder
from vulcam.pipeline.batch.batch import Batch
from vulcam.pipeline.batch.plan import Destinations
from vulcam.pipeline.sinks import clashes, pictures
from vulcam.pipeline.sinks.file import FileSink
from vulcam.pipeline.sinks.registry import SINKS, SinkSpec
from vulcam.pipeline.sinks.table import TableSink
from vulcam.pipeline.sinks.video import VideoSink
from vulcam.pipeline.sources.span import TimeSpan

EVERYTHING = Destinations("out/shown", json="out/poses.jsonl", csv="out/poses.csv", masks="out/masks")
FRAMES = 9


@pytest.fixture(scope="module")
def pipeline():
    with Pipeline(pose_model(), backend="cpu", size=65, min_score=0, max_poses=2) as pipeline:
        yield pipeline


@pytest.fixture
def run(pipeline, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VULCAM_CACHE", "cache")
    write_clip(Path("in/a.mp4"), 4)
    cv2.imwrite("in/b.png", scene())
    write_clip(Path("in/c.mp4"), 4)

    def run(inputs=("in",), to=EVERYTHING, stop_after=None, stop_with=KeyboardInterrupt, **options):
        def interrupt(progress):
            if progress.frames == stop_after:
                raise stop_with

        return Batch(inputs, to, **options).run(pipeline, on_progress=interrupt)

    return run


def contents(folder="out"):
    return {path.as_posix(): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def rows():
    return [
        (row["source"], row["frame"])
        for row in map(json.loads, Path("out/poses.jsonl").read_text().splitlines())
    ]


@pytest.fixture
def undisturbed(run):
    assert run().frames == FRAMES
    files = contents()
    shutil.rmtree("out")
    shutil.rmtree("cache")
    return files


@pytest.mark.parametrize(("stop_after", "skipped"), [(1, 0), (5, 1), (7, 2)])
def test_a_resumed_run_equals_an_undisturbed_one(run, undisturbed, stop_after, skipped):
    with pytest.raises(KeyboardInterrupt):
        run(stop_after=stop_after)
    assert all(".partial" in name or content == undisturbed[name] for name, content in contents().items())
    assert not Path("out/poses.jsonl").exists()
    with pytest.raises(OutputError, match="--resume"):
        run()
    with pytest.raises(KeyboardInterrupt):
        run(resume=True, stop_after=1)
    assert run(resume=True).skipped == skipped
    assert contents() == undisturbed


@pytest.mark.parametrize("renames", range(14))
def test_a_crash_between_renames_can_be_resumed(run, undisturbed, monkeypatch, renames):
    chances, rename = iter(range(renames)), Path.replace

    def publish_or_crash(path, target):
        is_final = path.parts[0] == "out" and ".partial" not in str(target) and path != target
        if is_final and next(chances, None) is None:
            raise KeyboardInterrupt
        return rename(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", publish_or_crash)
        run()
    run(resume=True)
    assert contents() == undisturbed


def test_resuming_does_only_what_is_new_changed_or_gone(run):
    run()
    assert run(resume=True).frames == 0
    write_clip(Path("in/a.mp4"), 2)
    write_clip(Path("in/d.mp4"), 1)
    Path("out/masks/b.png").unlink()
    report = run(resume=True)
    assert (report.skipped, report.frames) == (1, 4)
    lengths = {"in/a.mp4": 2, "in/b.png": 1, "in/c.mp4": 4, "in/d.mp4": 1}
    assert sorted(rows()) == [(name, frame) for name, length in lengths.items() for frame in range(length)]
    assert len(contents("out/masks")) == 8


def test_the_lines_of_an_input_that_was_moved_away_stay(run):
    run()
    Path("in/a.mp4").unlink()
    assert run(resume=True).skipped == 2
    assert len(rows()) == FRAMES


def test_a_folder_that_several_runs_filled_resumes(run):
    for name in ("in/a.mp4", "in/b.png"):
        run([name], Destinations("out"))
    assert run(to=Destinations("out"), resume=True).skipped == 2


def test_coco_results_resume(run):
    to = Destinations(coco="out/coco.json")
    for image_id in (1, 2):
        shutil.copy("in/b.png", f"in/{image_id:012}.png")
        assert run(["in/0*.png"], to, resume=True).frames == 1
    assert [one["image_id"] for one in json.loads(Path("out/coco.json").read_text())] == [1, 1, 2, 2]


def test_lines_that_were_lost_are_made_again(run, undisturbed):
    with pytest.raises(KeyboardInterrupt):
        run(stop_after=7)
    os.truncate("out/poses.csv.partial", Path("out/poses.csv.partial").stat().st_size // 2)
    assert run(resume=True).skipped == 0
    assert contents() == undisturbed


@pytest.mark.parametrize("change", ["options", "journal", "poses.csv", "shown/a.mp4"])
def test_resuming_replaces_nothing_that_it_cannot_account_for(run, change):
    run()
    if change == "journal":
        next(cache_folder().glob("runs/*")).write_bytes(b"\xff\0")
    if Path("out", change).exists():
        Path("out", change).write_text("my edit")
    before, span = contents(), TimeSpan(every=2 if change == "options" else 1)
    with pytest.raises(OutputError, match="--overwrite"):
        run(resume=True, span=span)
    assert contents() == before
    assert run(resume=True, overwrite=True, span=span).skipped == (2 if "shown" in change else 0)


@pytest.mark.parametrize("name", ["poses.csv", "shown/c.mp4", "masks/b.png", "masks/c_000003.png"])
@pytest.mark.parametrize("resume", [False, True])
def test_an_existing_file_stops_the_run_before_any_work(run, name, resume):
    precious = Path("out", name)
    precious.parent.mkdir(parents=True)
    precious.write_text("precious")
    with pytest.raises(OutputError, match=precious.name):
        run(resume=resume)
    assert contents() == {precious.as_posix(): b"precious"}


def test_overwriting_leaves_no_masks_of_the_earlier_run(run):
    run()
    Path("out/masks/a_notes.png").touch()
    run(["in/a.mp4"], Destinations(masks="out/masks"), span=TimeSpan(every=3), overwrite=True)
    assert sorted(path.name for path in Path("out/masks").glob("a*")) == [
        "a_000000.png",
        "a_000003.png",
        "a_notes.png",
    ]


@pytest.mark.parametrize(
    ("inputs", "to"),
    [
        (["in/a.mp4"], Destinations("in/../in/a.mp4")),
        (["in/a.mp4"], Destinations("link.mp4")),
        (["in/a.mp4"], Destinations(json="in/a.mp4")),
        (["in"], Destinations("in")),
        (["in"], Destinations(masks="in")),
        (["in/a.mp4", "in/a_000001.png"], Destinations(masks="in")),
    ],
)
def test_an_input_is_never_overwritten(run, inputs, to):
    os.link("in/a.mp4", "link.mp4")
    shutil.copy("in/b.png", "in/a_000001.png")
    before = contents("in")
    with pytest.raises(OutputError, match="is an input"):
        run(inputs, to, overwrite=True)
    assert contents("in") == before


def test_names_that_differ_only_in_case_clash_where_the_system_ignores_it(run, monkeypatch):
    monkeypatch.setattr(clashes, "IGNORES_CASE", True)
    with pytest.raises(UsageError, match="Two outputs"):
        run(to=Destinations(json="Poses", csv="poses"))
    shutil.copy("in/b.png", "in/A_000001.png")
    with pytest.raises(OutputError, match="is an input"):
        run(["in/a.mp4"], Destinations(masks="in"), spare=[Path("in/A_000001.png")])


def test_files_on_a_drive_that_does_not_number_them_are_told_apart_by_name(run, monkeypatch):
    run()
    stat = Path.stat

    def unnumbered(path, **options):
        status = stat(path, **options)
        return os.stat_result((status[0], 0, *status[2:]), {"st_mtime_ns": status.st_mtime_ns})

    monkeypatch.setattr(Path, "stat", unnumbered)
    assert run(overwrite=True).frames == FRAMES
    with pytest.raises(OutputError, match="is an input"):
        run(to=Destinations("in"), overwrite=True)


def test_a_bad_file_is_reported_and_tried_again(run):
    Path("in/b.png").write_text("broken")
    report = run(["in", "missing.mp4"])
    assert [str(failure).split()[0] for failure in report.failures] == ["missing.mp4", str(Path("in/b.png"))]
    assert len(rows()) == FRAMES - 1
    assert not [name for name in contents() if "/b" in name or "partial" in name]
    cv2.imwrite("in/b.png", scene())
    assert run(resume=True).frames == 1


def test_an_input_that_the_encoder_refuses_leaves_no_rows_and_stops_nothing(run, undisturbed, monkeypatch):
    encode = VideoSink._encode

    def refuse_the_end_of_a(sink, picture, time, duration):
        if sink.path.stem == "a" and time > 0.25:
            raise OutputError("refused")
        encode(sink, picture, time, duration)

    with monkeypatch.context() as patch:
        patch.setattr(VideoSink, "_encode", refuse_the_end_of_a)
        assert list(map(str, run().failures)) == ["refused"]
    assert rows() == [("in/b.png", 0), *(("in/c.mp4", frame) for frame in range(4))]
    assert run(resume=True).frames == 4
    assert len(rows()) == FRAMES and contents().keys() == undisturbed.keys()


def test_a_gpu_that_is_lost_ends_the_run_and_keeps_the_rows(run):
    with pytest.raises(DeviceError):
        run(stop_after=3, stop_with=DeviceError)
    assert Path("out/poses.jsonl.partial").read_text().count("\n") == 3


def test_a_cache_that_cannot_be_written_does_not_stop_the_work(run, caplog):
    Path("cache").touch()
    assert run().frames == FRAMES
    assert caplog.text.count("cannot be resumed") == 1


@pytest.mark.parametrize(
    "to",
    [
        EVERYTHING,
        Destinations(csv="out/poses.csv", json="other.jsonl"),
        Destinations("out/shown/c.mp4"),
        Destinations(masks="out/masks"),
    ],
)
def test_a_second_run_into_any_of_the_same_outputs_is_refused(run, undisturbed, pipeline, monkeypatch, to):
    def start_another(progress):
        if progress.frames == 1:
            with (
                monkeypatch.context() as patch,
                Pipeline(pipeline.model, backend="cpu", size=65) as other,
                pytest.raises(OutputError, match="Another run is writing"),
            ):
                patch.setenv("VULCAM_CACHE", "other-cache")
                Batch(["in/c.mp4"], to, overwrite=True, resume=True).run(other)

    Batch(["in"], EVERYTHING).run(pipeline, on_progress=start_another)
    assert contents() == undisturbed
    assert sorted(path.name for path in Path().iterdir()) == ["cache", "in", "out"]


@pytest.mark.parametrize("name", ["poses.csv", "shown/c.mp4"])
def test_an_output_that_another_program_holds_is_refused_before_the_work(run, name):
    run()
    before = contents()
    with held_open(Path("out", name)), pytest.raises(OutputError, match=f"{Path(name).name}.*such as Excel"):
        run(overwrite=True, stop_after=1, stop_with=AssertionError)
    assert contents() == before


def test_overwriting_deletes_only_what_vulcam_wrote(run):
    run()
    shutil.rmtree("cache")
    shutil.copy("in/b.png", "out/masks/a_20240131.png")
    shutil.copy("out/masks/a_000001.png", "out/masks/a_000100.png")
    Path("out/masks/a.partial").mkdir()
    shutil.copy("in/b.png", "out/masks/a.partial/mine.png")
    options = {"inputs": ["in/a.mp4"], "to": Destinations(masks="out/masks"), "span": TimeSpan(every=4)}
    run(**options, overwrite=True)
    assert sorted(name.removeprefix("out/masks/") for name in contents() if "masks/a" in name) == [
        "a.partial/mine.png",
        "a_000000.png",
        "a_000100.png",
        "a_20240131.png",
    ]
    assert run(**options, resume=True).skipped == 1


def test_old_masks_that_may_not_be_deleted_are_named(run, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr(pictures, "_stamp", lambda name: b"")  # as 0.1.0 wrote them
        run()
    shutil.rmtree("cache")
    run(span=TimeSpan(every=2), overwrite=True)
    first, second = caplog.messages
    assert f"{Path('out/masks/a_000001.png')}, {Path('out/masks/a_000003.png')}. " in first
    assert "c_000001.png" in second and "000002" not in caplog.text


@pytest.mark.parametrize("folder", ["out", "out.d/"])
def test_each_input_of_a_folder_gets_its_own_tracks(run, folder):
    to = Destinations(mot=folder)
    with pytest.raises(KeyboardInterrupt):
        run(to=to, stop_after=7)
    assert run(to=to, resume=True).skipped == 2
    assert sorted(path.name for path in Path(folder).iterdir()) == ["a.txt", "b.txt", "c.txt"]
    run(["in/c.mp4"], Destinations(mot="alone.txt"))
    assert Path(folder, "c.txt").read_text() == Path("alone.txt").read_text() != ""
    with pytest.raises(OutputError, match=r"a\.txt exists"):
        run(to=to)


class Tally(FileSink):
    def write(self, source, result):
        self.partial.write_text(f"{len(result.poses)} in frame {result.index}")


class Frames(TableSink):
    def lines(self, source, result):
        return b"%d\n" % result.index


def test_a_record_is_all_that_a_new_sink_needs(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "vulcam.pipeline.sinks.new", sys.modules[__name__])
    monkeypatch.setitem(SINKS, "tally", SinkSpec("", "new.Tally", ".text"))
    monkeypatch.setitem(SINKS, "frames", SinkSpec("", "new.Frames"))
    to = Destinations(tally="out", frames="out/frames")
    with pytest.raises(KeyboardInterrupt):
        run(to=to, stop_after=7)
    assert run(to=to, resume=True).skipped == 2
    run(["in/b.png"], Destinations(tally="out/one.txt"))
    assert contents() == {
        "out/frames": b"0\n1\n2\n3\n0\n0\n1\n2\n3\n",
        **dict.fromkeys(["out/a.text", "out/c.text"], b"2 in frame 3"),
        **dict.fromkeys(["out/b.text", "out/one.txt"], b"2 in frame 0"),
    }
    with pytest.raises(UsageError, match="no output 'jsonl'"):
        Destinations(jsonl="a")


def test_masks_without_a_stamp_are_known_by_the_record(run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(pictures, "_stamp", lambda name: b"")  # as 0.1.0 wrote them
        run()
    run(span=TimeSpan(every=4), overwrite=True)
    assert [path.name for path in Path("out/masks").glob("a*")] == ["a_000000.png"]


@pytest.mark.parametrize(("move", "skipped"), [("folder", 3), ("file", 2), ("copy", 0)])
def test_inputs_that_were_moved_repeat_no_row(run, move, skipped):
    run()
    if move == "copy":
        shutil.copytree("in", "moved", copy_function=shutil.copy)
        shutil.rmtree("in")
    else:
        Path("in").rename("moved")
    if move == "file":
        Path("moved/b.png").rename("moved/d.png")
    assert run(["moved"], resume=True).skipped == skipped
    assert len(rows()) == FRAMES
    assert run(["moved"], resume=True).skipped == 3


def test_another_file_of_the_same_size_and_time_is_not_taken_for_a_moved_one(run):
    for name, shade in (("x.bmp", 0), ("y.bmp", 255)):
        cv2.imwrite(name, scene() * 0 + shade)
        os.utime(name, (10**9, 10**9))
        run([name], resume=True)
        Path(name).unlink()
    assert rows() == [("x.bmp", 0), ("y.bmp", 0)]


def test_outputs_beside_the_inputs_do_not_become_inputs(run):
    cv2.imwrite("in/b.jpg", scene())
    Path("in/b.png").unlink()
    to = Destinations(masks="in", json="out/poses.jsonl")
    run(to=to, resume=True)
    cv2.imwrite("in/d.jpg", scene())
    report = run(to=to, resume=True)
    assert (report.inputs, report.skipped) == (4, 3)
    assert run(to=to, overwrite=True).frames == len(rows()) == FRAMES + 1


def test_a_damaged_video_is_reported_again_when_it_is_skipped(run, caplog):
    clip = write_clip(Path("cut.mkv"), 40)
    os.truncate(clip, clip.stat().st_size * 3 // 4)
    assert len(run([clip], resume=True).failures) == 1
    for _ in range(2):
        caplog.clear()
        report = run([clip], resume=True)
        assert (report.skipped, len(report.failures)) == (1, 1)
        assert "cut.mkv is" in caplog.text and "cut off" in caplog.text
