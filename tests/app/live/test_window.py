import signal
import tomllib

import cv2
import numpy as np
import pytest

from tests.support.desktop import SIZE, Desktop
from tests.support.ffmpeg import decode
from tests.support.waiting import eventually
from vulcam.pipeline.effects.palette import colour_of

# A camera that sees red on its left, which red.onnx takes for a person, and dark grey on its right.
RED, GREY, GREEN, BLUE, BLACK = (0, 0, 255), (128, 128, 40), (0, 255, 0), (255, 0, 0), (0, 0, 0)
CAMERA = f"""
import numpy as np
halves = np.array([[{RED}] * 48 + [{GREY}] * 48] * 64, np.uint8)
camera.picture = halves.copy
"""
ROOM_BUTTON, BLUR_SLIDER_ROW, FEATHER_SLIDER_ROW = (645, 261), 319, 348
MODEL_MENU = (780, 88)
SLIDER_ENDS = (694, 870)
TOY = "--model red.onnx --size 65 --config a.toml"


@pytest.fixture
def desktop(tmp_path, gpu):
    (tmp_path / "a.toml").write_text("effect = [] # mine")
    screen = Desktop(tmp_path)
    yield screen
    screen.close()


def wait_for_row(desktop, row, colours):
    """`colours` maps columns to what they must show, exactly."""
    eventually(lambda: np.array_equal(desktop.screenshot()[row, list(colours)], list(colours.values())))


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

    def click(x, y):
        desktop.do("mousemove", x, y, "sleep", 0.3, "mousedown", 1, "sleep", 0.3, "mouseup", 1)

    eventually(lambda: desktop.screenshot()[300, 500, 2] > 200)
    click(SLIDER_ENDS[0], BLUR_SLIDER_ROW)
    eventually(lambda: contrast() > 100)
    click(SLIDER_ENDS[1], BLUR_SLIDER_ROW)
    eventually(lambda: contrast() < 30)
    click(SLIDER_ENDS[0], FEATHER_SLIDER_ROW)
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
        return 60 < desktop.screenshot()[198, 818, 1] < 120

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


def test_without_vulkan_one_line_says_what_to_do(live, desktop):
    process = live(TOY, CAMERA, desktop.variables | {"VK_DRIVER_FILES": "none", "VK_ICD_FILENAMES": "none"})
    errors = process.communicate(timeout=60)[1]
    assert (process.returncode, errors.count("\n")) == (5, 1), errors
    assert "Vulkan" in errors and "--no-window" in errors
