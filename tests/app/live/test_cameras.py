"""`vulcam live --cameras`, with scripted cameras that each see a still of two people."""

import json
from contextlib import closing, contextmanager

import cv2
import numpy as np
import pytest

from tests.support import ffmpeg
from tests.support.camera import ScriptedCamera, plug_in
from tests.support.command import vulcam
from tests.support.live import until
from tests.support.osc import Receiver
from tests.support.stages import during_the_next_take
from tests.support.waiting import eventually
from vulcam.pipeline.cameras.files import read_cameras, write_cameras
from vulcam.pipeline.effects.palette import colour_of
from vulcam.pipeline.live.opening import open_all
from vulcam.pipeline.room.montage import SIZE
from vulcam.pipeline.room.session import RoomOutputs, RoomSession
from vulcam.pipeline.settings import Settings

LIVE = "0 1 --cameras two.toml --backend cpu"
CAMERAS = """
import cv2
others = [ScriptedCamera("Other", 1)]
camera.picture, others[0].picture = cv2.imread("0.png").copy, cv2.imread("1.png").copy
"""


@pytest.fixture
def cameras(data, tmp_path, monkeypatch):
    """Plugged into this process. `CAMERAS` plugs them into another."""
    monkeypatch.chdir(tmp_path)
    scripted, rendered = [ScriptedCamera(), ScriptedCamera("Other", 1)], data / "mocap/rendered"
    for number, camera in enumerate(scripted):
        ffmpeg.convert(rendered / f"pair/cam{number + 1}.mp4", f"{number}.png", "-ss 1 -frames:v 1")
        camera.picture = cv2.imread(f"{number}.png").copy
    write_cameras("two.toml", read_cameras(rendered / "cameras.toml")[:2])
    plug_in(*scripted, patch=monkeypatch.setattr)
    return scripted


@contextmanager
def room_session():
    options = {"cameras": read_cameras("two.toml"), "display": "bgr"}
    sources, settings = open_all(["0", "1"]), Settings(backend="cpu")
    with (
        closing(RoomOutputs()) as outputs,
        RoomSession(sources, None, settings, outputs, **options) as session,
    ):
        yield session


def test_takes_go_to_every_output(cameras, tmp_path):
    with Receiver() as receiver:
        outputs = f"--json a.jsonl --trc a.trc -o a.mp4 --count left_knee --osc {receiver.address}"
        said = vulcam("live", *f"{LIVE} --no-window --frames 8 {outputs}".split()).stdout
        assert receiver.message().address == "/vulcam/take"
    lines = [json.loads(line) for line in (tmp_path / "a.jsonl").read_text().splitlines()]
    assert len(lines) == len(ffmpeg.decode("a.mp4", SIZE)) == 8 and "id 2: 0 repetitions" in said
    noses = [pose["room"][0] for pose in lines[-1]["poses"]]
    assert len(noses) == 2 and all(1.3 < z < 1.8 for _, _, z, _ in noses)
    assert np.loadtxt("a.trc", skiprows=6)[-1, 3] == pytest.approx(noses[0][2], abs=0.1)


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("0 --cameras two.toml", 2, "two or more sources"),
        ("0 1 --trc a.trc", 2, "Add --cameras"),
        ("0 1 --cameras two.toml --osc-format normalised", 2, "does not go with --cameras"),
        ("0 1 --cameras two.toml --json two.toml --overwrite", 6, "is an input"),
        ("0 7 --cameras two.toml", 3, "needs two sources that work"),
    ],
)
def test_a_mistake_is_named(cameras, command, code, message):
    assert message in vulcam("live", *command.split(), "--no-window", "--backend", "cpu", code=code).stderr


def test_a_stalled_cameras_last_picture_goes_once_the_room_is_hidden(cameras):
    def until_views(condition):
        until(session, lambda: session.take and condition(*session.take.views))

    with room_session() as session:
        until_views(lambda first, second: second.poses)
        cameras[1].state = "hung"
        until_views(lambda first, second: "1" in session.take.left_out and second.rendered is not None)
        # It may only have been late, so wait for its last frame.
        until_views(lambda first, second: second.index == cameras[1].frames - 1)
        session.switcher.change(background=(255, 0, 0))
        until_views(lambda first, second: tuple(first.rendered[0, 0]) == (255, 0, 0))
        assert (session.take.views[1].rendered == 128).all()
        session.paused = True  # The working camera's frame is drawn again and again, but not the other's.
        until_views(lambda first, second: first.arrival is None)
        assert tuple(session.take.views[0].rendered[0, 0]) == (255, 0, 0)
        assert (session.take.views[1].rendered == 128).all()
        session.paused = False
        cameras[1].state = "working"
        cameras[1].unblock.set()
        until_views(lambda first, second: tuple(second.rendered[0, 0]) == (255, 0, 0))


def test_the_take_in_hand_goes_grey_when_the_room_is_hidden(cameras, monkeypatch):
    def hide():
        session.switcher.change(background=(255, 0, 0))
        monkeypatch.setattr(outputs, "write", lambda name, take, is_new: written.extend(take.views))

    written = []
    with room_session() as session:
        outputs = session.outputs
        until(session, lambda: session.take and session.take.poses)
        during_the_next_take(hide, monkeypatch)
        until(session, lambda: written and tuple(written[-1].rendered[0, 0]) == (255, 0, 0))
    assert {tuple(view.rendered[0, 0]) for view in written} == {(128, 128, 128), (255, 0, 0)}


def test_the_mouse_turns_zooms_and_resets_the_3d_view(cameras, live, desktop):
    def people():
        """In the 3D view, the middle and the height of each."""
        room, found = desktop.screenshot()[:, :500].copy(), []
        for id in (1, 2):
            rows, columns = (room == colour_of(id)).all(axis=2).nonzero()
            found.append((columns.mean(), np.ptp(rows)) if len(rows) else (np.nan, np.nan))
        return np.array(found).T

    def drag(button, across):
        press, release = ("mousedown", button, "sleep", 0.3), ("sleep", 0.3, "mouseup", button, "sleep", 0.6)
        desktop.do("mousemove", 50, 300, *press, "mousemove", 50 + across, 300, *release)

    process = live(LIVE, CAMERAS, desktop.variables)
    desktop.window((960, 600))
    desktop.do("key", "h", "i", "Tab")
    eventually(lambda: desktop.screenshot()[500, 900, 2] > 100)  # A view's floor is where the panel was.
    xs, heights = eventually(lambda: np.isfinite(found := people()).all() and [*found])
    drag(3, 60)
    eventually(lambda: np.allclose(people()[0], xs + 60, atol=5))
    drag(1, 393)  # half a turn
    eventually(lambda: np.diff(people()[0]) * np.diff(xs) < 0)
    desktop.do("click", "--repeat", 2, "--delay", 60, 1)
    eventually(lambda: np.allclose(people()[0], xs, atol=5))
    desktop.do("click", "--repeat", 2, "--delay", 600, 4)
    eventually(lambda: np.allclose(people()[1], heights * 1.2**2, rtol=0.1))
    desktop.do("key", "q")
    assert process.wait(60) == 0
