"""The code of a page of the manual, and ways to run it."""

import os
import re
import runpy
import shlex
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
# The sections whose examples tests/manual runs and judges: for each test's name, a page and a heading.
JOB_SECTIONS = {
    "blur_the_room_in_a_call": ("effects.md", "Blur the room in a call"),
    "cut_out_a_person": ("effects.md", "Cut out a person"),
    "count_squats_and_plot_a_knee_s_angle": ("coaching.md", "Measure angles and count repetitions"),
    "count_people_across_a_line_or_in_a_zone": ("tracking.md", "Count people across a line, or in a zone"),
    "anonymise_a_video": ("anonymising.md", "Anonymise a video"),
    "drive_an_avatar": ("avatars.md", "Drive an avatar, or save an animation"),
    "capture_motion_in_python": ("mocap.md", "From Python"),
    "send_poses_over_osc": ("live.md", "Send poses over OSC"),
    "watch_several_cameras": ("scale.md", "Watch several cameras"),
    "process_an_archive_on_ray": ("scale.md", "Many machines: Ray"),
    "run_a_model_trained_with_ultralytics": ("own-models.md", "Ultralytics"),
    "run_a_detector_that_vulcam_does_not_know": ("own-models.md", "Write a decoder"),
    "use_results_as_test_fixtures": ("testing.md", "Use results in your own tests"),
    "run_a_network_inside_a_game_loop": ("workers.md", "Inside a game loop"),
    "from_mediapipe": ("migrating.md", "From MediaPipe"),
    "from_ultralytics": ("migrating.md", "From Ultralytics"),
}


def job_section(name):
    """The text of one of `JOB_SECTIONS`, from its heading to the next heading of any level."""
    page, heading = JOB_SECTIONS[name]
    text = (DOCS / page).read_text("utf-8")
    [section] = re.findall(rf"^#+ {re.escape(heading)}\n(.*?)(?=^##|\Z)", text, re.DOTALL | re.MULTILINE)
    return section


def code_blocks(text, language):
    """Matches whose first group is a fenced block's code. `language` is a regular expression."""
    return list(re.finditer(rf"^```(?:{language})\n(.*?)^```", text, re.DOTALL | re.MULTILINE))


def vulcam_commands(script):
    """The words after `vulcam`, for each such command of a shell script."""
    lines = re.findall(r"^(?:\$ )?vulcam (\w.*)", script.replace("\\\n", " "), re.MULTILINE)
    return [shlex.split(line.split(" | ")[0], comments=True) for line in lines]


def run_example(code):
    """Run it in the current folder, with any tests that it defines, and return its variables."""
    Path("example.py").write_text(code, "utf-8")
    variables = runpy.run_path(os.path.realpath("example.py"), run_name="__main__")
    for name, function in variables.items():
        if name.startswith("test_"):
            function()
    return variables
