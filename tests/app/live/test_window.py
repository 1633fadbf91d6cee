import os
import signal
import tomllib

import cv2
import numpy as np

from tests.support.desktop import SIZE
from tests.support.ffmpeg import decode
from tests.support.live import finish
from tests.support.waiting import eventually
from vulcam.pipeline.effects.palette import colour_of

# A camera that sees red on its left, which red.onnx takes for a person, and dark grey on its right.
RED, GREY, GREEN, BLUE, BLACK = (0, 0, 255), (128, 128, 40), (0, 255, 0), (255, 0, 0), (0, 0, 0)
CAMERA = f"""
import numpy as np
halves = np.array([[{RED}] * 48 + [{GREY}] * 48] * 64, np.uint8)
camera.picture = halves.copy
"""
ROOM_BUTTON, BLUR_SLIDER_ROW, FEATHER_SLIDER_ROW = (645, 290), 348, 377
CAMERA_MENU, MODEL_MENU, BACKGROUND_MENU = (780, 68), (780, 120), (780, 378)
SLIDER_ENDS = (692, 862)
MENU_GREY = (51, 43, 41)
TOY = "--model red.onnx --size 65 --config a.toml"


def wait_for_row(desktop, row, colours):
    """`colours` maps columns to what they must show, exactly."""
    eventually(lambda: np.array_equal(desktop.screenshot()[row, list(colours)], list(colours.values())))


def shows_menu(desktop, row):
    return tuple(desktop.screenshot()[row, 850]) == MENU_GREY


def click(desktop, x, y):
    desktop.do("mousemove", x, y, "sleep", 0.3, "mousedown", 1, "sleep", 0.3, "mouseup", 1, "sleep", 0.3)


def test_a_gpu_that_cannot_draw_on_the_display_is_named(live, desktop):
    refusal = """
from unittest.mock import Mock
from rendercanvas.contexts import WgpuContext
WgpuContext.get_preferred_format = Mock(side_effect=RuntimeError("Error calling wgpuSurfaceGetCapabilities"))
"""
    status, _, errors = finish(live(f"{TOY} --backend cpu", refusal, desktop.variables))
    assert status == 6 and "cannot draw on this display" in errors and "Traceback" not in errors


def test_a_camera_is_shown_mirrored_in_true_colour_at_any_size(live, desktop, tmp_path, backend):
    process = live(f"{TOY} --backend {backend}", CAMERA, desktop.variables)
    window = desktop.window((800, 400))
    desktop.do("key", "Tab", "h")
    wait_for_row(desktop, 30, {99: BLACK, 100: GREY, 390: GREY, 410: RED, 699: RED, 700: BLACK})
    desktop.do("windowsize", window, 300, 400, "key", "m")
    wait_for_row(desktop, 100, {0: RED, 299: GREY})
    wait_for_row(desktop, 99, {0: BLACK})
    desktop.do("key", "f")
    wait_for_row(desktop, SIZE[1] - 1, {29: BLACK, 30: RED, 929: GREY, 930: BLACK})
    desktop.do("key", "f", "s")
    wait_for_row(desktop, SIZE[1] - 1, {500: BLACK})
    (snapshot,) = eventually(lambda: list(tmp_path.glob("vulcam-*.png")))
    assert cv2.imread(str(snapshot))[0, [0, -1]].tolist() == [list(RED), list(GREY)]
    desktop.do("windowfocus", window, "key", "Escape")
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == 0 and "rror" not in errors, errors


def test_keys_and_the_panel_change_what_is_shown_recorded_and_saved(live, desktop, tmp_path):
    process = live(f"{TOY} --backend cpu --background blue --mirror", CAMERA, desktop.variables)
    window = desktop.window((900, 600))
    wait_for_row(desktop, 300, {100: BLUE, 500: RED})
    desktop.do("key", "r")
    eventually(lambda: list(tmp_path.glob("*.mp4.partial")))
    desktop.do("mousemove", 650, 200, "sleep", 0.1, "mousemove", *ROOM_BUTTON, "sleep", 0.1, "click", 1)
    wait_for_row(desktop, 300, {100: GREY, 500: RED})
    desktop.do("key", "1", "6")  # This model has no skeletons to give, which must do no harm.
    wait_for_row(desktop, 300, {100: BLUE})
    desktop.do("key", "bracketright", "comma", "t", "l", "equal", "w")
    eventually(lambda: "size" in (tmp_path / "a.toml").read_text())
    desktop.ask_to_close(window)
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == 0 and errors.count("rror") == 1, errors
    saved = tomllib.loads((tmp_path / "a.toml").read_text())
    changes = {"mask_threshold": 0.45, "min_score": 0.45, "smooth": False, "budget_ms": 4, "size": 257}
    assert saved.items() >= (changes | {"effect": ["replace"], "background": "blue", "mirror": True}).items()
    (recording,) = tmp_path.glob("*.mp4")
    assert np.abs(decode(recording, (96, 64))[0, 32, [10, 85]].astype(int) - [BLUE, RED]).max() < 8


def test_the_sliders_change_the_picture_and_are_saved(live, desktop, tmp_path):
    stripes = "halves[:, 48:, 0] = np.arange(48) // 2 % 2 * 255"
    process = live(f"{TOY} --backend cpu --mirror --effect blur", CAMERA + stripes, desktop.variables)
    window = desktop.window((900, 600))

    def contrast():
        return np.ptp(desktop.screenshot()[300, 180:280, 0])

    eventually(lambda: desktop.screenshot()[300, 500, 2] > 200)
    click(desktop, SLIDER_ENDS[0], BLUR_SLIDER_ROW)
    eventually(lambda: contrast() > 100)
    click(desktop, SLIDER_ENDS[1], BLUR_SLIDER_ROW)
    eventually(lambda: contrast() < 30)
    click(desktop, SLIDER_ENDS[0], FEATHER_SLIDER_ROW)
    # The panel takes all keys for as long as it thinks that the slider is held.
    eventually(lambda: desktop.do("key", "w") or "feather" in (tmp_path / "a.toml").read_text())
    desktop.ask_to_close(window)
    assert "rror" not in process.communicate(timeout=60)[1]
    saved = tomllib.loads((tmp_path / "a.toml").read_text())
    assert (saved["blur_strength"], saved["feather"]) == (4, 0)


def test_escape_closes_an_open_menu_and_only_then_the_window(live, desktop):
    process = live(f"{TOY} --backend cpu", CAMERA, desktop.variables)
    desktop.window((900, 600))

    def shows_lit_button():
        """The one for ids, which the menu of models covers."""
        return 60 < desktop.screenshot()[232, 818, 1] < 120

    eventually(shows_lit_button)
    desktop.do("mousemove", 650, 200, "sleep", 0.1, "mousemove", *MODEL_MENU, "sleep", 0.3, "click", 1)
    eventually(lambda: not shows_lit_button())
    desktop.do("key", "q", "Escape")
    eventually(shows_lit_button)
    assert process.poll() is None
    eventually(lambda: desktop.do("key", "Escape") or process.poll() == 0)


def test_ids_are_shown_until_a_key_hides_them(live, desktop):
    options = "--model pose.onnx --size 65 --config a.toml --min-score 0 --max-poses 1 --backend cpu"
    live(f"{options} --json poses.jsonl", CAMERA, desktop.variables)
    desktop.window((900, 600))
    desktop.do("key", "Tab", "h")

    def tag_pixels():
        return (desktop.screenshot() == colour_of(1)).all(axis=2).sum()

    eventually(lambda: tag_pixels() > 300)
    desktop.do("key", "i")
    eventually(lambda: not tag_pixels())


def test_ctrl_c_closes_the_window_and_finishes_the_recording(live, desktop, tmp_path):
    process = live(f"{TOY} --backend cpu -o a.mp4", CAMERA, desktop.variables)
    desktop.window((320, 240))
    eventually((tmp_path / "a.mp4.partial").exists)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 0
    assert len(decode(tmp_path / "a.mp4", (96, 64)))


def test_a_room_hidden_by_a_key_stays_hidden_after_a_crash(live, desktop, tmp_path):
    crash = """
import os
if os.environ.get("VULCAM_RESTARTS") == "0":
    camera.picture = lambda: os.abort() if os.path.exists("crash") else halves.copy()
"""
    process = live(f"{TOY} --backend cpu --mirror -o a.mp4", CAMERA + crash, desktop.variables)
    desktop.window((900, 600))
    desktop.do("key", "6")
    wait_for_row(desktop, 300, {100: GREEN, 500: RED})
    (tmp_path / "crash").touch()
    eventually((tmp_path / "a-2.mp4.partial").exists)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 0
    assert np.abs(decode(tmp_path / "a-2.mp4", (96, 64))[:, 32, 10].astype(int) - GREEN).max() < 8


def test_a_camera_from_the_menu_is_recorded_and_stays_after_a_crash(live, desktop, tmp_path):
    second = """
import os
others.append(ScriptedCamera("Other", 1))
is_first_run = os.environ.get("VULCAM_RESTARTS") == "0"
others[0].picture = lambda: os.abort() if is_first_run and os.path.exists("crash") else halves[:, ::-1].copy()
"""
    process = live(
        f"{TOY} --backend cpu --mirror --background blue -o a.mp4", CAMERA + second, desktop.variables
    )
    desktop.window((900, 600))
    wait_for_row(desktop, 300, {100: BLUE, 500: RED})
    click(desktop, *CAMERA_MENU)
    eventually(lambda: shows_menu(desktop, 116))
    click(desktop, 780, 116)
    wait_for_row(desktop, 300, {100: RED, 500: BLUE})
    eventually(lambda: desktop.do("search", "--name", "^Vulcam - Other"))
    (tmp_path / "crash").touch()
    eventually((tmp_path / "a-2.mp4.partial").exists)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 0
    assert np.abs(decode(tmp_path / "a-2.mp4", (96, 64))[:, 32, [10, 85]].astype(int) - [RED, BLUE]).max() < 8


def test_a_background_is_dropped_or_chosen_from_its_folder(live, desktop, tmp_path):
    (rooms := tmp_path / "rooms").mkdir()
    for name, colour in {"a ##1 100%s.png": GREEN, "b.png": BLUE}.items():
        cv2.imwrite(str(rooms / name), np.full((8, 8, 3), colour, np.uint8))
    process = live(f"{TOY} --backend cpu --mirror", CAMERA, desktop.variables)
    window = desktop.window((900, 600))
    for name in ("gone.png", os.fsdecode(b"\xff.png")):
        desktop.drop(window, rooms / name)
        next(line for line in process.stderr if "rror" in line)
    desktop.drop(window, rooms / "b.png")
    wait_for_row(desktop, 300, {100: BLUE, 500: RED})
    click(desktop, *BACKGROUND_MENU)
    eventually(lambda: shows_menu(desktop, 300))
    click(desktop, 780, 194)
    wait_for_row(desktop, 300, {100: GREEN, 500: RED})
    eventually(lambda: not shows_menu(desktop, 300))


def test_a_click_keeps_one_person_in_a_mirrored_letterboxed_picture(live, desktop, catalogue):
    pair = """
import cv2
from tests.releases.inputs import pictures
camera.picture = cv2.resize(pictures()[0], None, fx=2, fy=2).copy
"""
    live("--backend cpu --background blue", pair, desktop.variables)
    window = desktop.window((900, 432))  # The picture is at twice its size, from column 178 on.
    desktop.do("key", "Tab", "h")
    left, right = 310, 582

    def shown():
        return [x for x in (left, right) if desktop.screenshot()[160, x, 0] < 128]

    eventually(lambda: shown() == [left, right] and desktop.screenshot()[5, 700, 0] == 255)
    desktop.do("mousemove", left, 160, "sleep", 0.3, "click", "--repeat", 2, "--delay", 30, 1)
    eventually(lambda: shown() == [left])
    # None of these is a click on the picture: one on a bar, a drag, and one that brings the window's focus.
    click(desktop, 50, 160)
    desktop.do("mousemove", 400, 50, "mousedown", 1, "mousemove", left, 160, "mouseup", 1, "sleep", 0.5)
    desktop.do("windowfocus", desktop.do("search", "--maxdepth", 0, "--name", "").strip(), "sleep", 0.5)
    desktop.do("windowfocus", window, "click", 1, "key", "m")
    eventually(lambda: shown() == [right])
    click(desktop, left, 160)
    eventually(lambda: shown() == [left, right])


def test_without_vulkan_one_line_says_what_to_do(live, desktop):
    process = live(TOY, CAMERA, desktop.variables | {"VK_DRIVER_FILES": "none", "VK_ICD_FILENAMES": "none"})
    errors = process.communicate(timeout=60)[1]
    assert (process.returncode, errors.count("\n")) == (5, 1), errors
    assert "Vulkan" in errors and "--no-window" in errors
