import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.desktop import Desktop
from tests.support.models import save_pose_model, save_red_model

_SCRIPT = """
from tests.support.camera import ScriptedCamera, plug_in
camera, others = ScriptedCamera(), []
{}
plug_in(camera, *others)
"""


@pytest.fixture
def desktop(tmp_path, gpu):
    """With a settings file, a.toml, that turns all effects off."""
    if "SwiftShader" in gpu.name:
        pytest.skip("SwiftShader cannot draw in an Xlib window")
    (tmp_path / "a.toml").write_text("effect = [] # mine")
    with closing(Desktop(tmp_path)) as screen:
        yield screen


@pytest.fixture
def live(tmp_path):
    """Starts the real command beside red.onnx and pose.onnx. `camera` is Python that scripts the camera."""
    save_red_model(tmp_path), save_pose_model(tmp_path)
    (tmp_path / "site").mkdir()
    processes = []

    def start(arguments, camera="", variables=None):
        (tmp_path / "site" / "sitecustomize.py").write_text(_SCRIPT.format(camera))
        folders = [str(tmp_path / "site"), str(Path(__file__).parents[3]), os.environ.get("PYTHONPATH", "")]
        environment = {key: value for key, value in os.environ.items() if "DISPLAY" not in key}
        environment |= {"PYTHONPATH": os.pathsep.join(filter(None, folders)), **(variables or {})}
        command = [sys.executable, "-m", "vulcam.app", "live", *arguments.split()]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        processes.append(subprocess.Popen(command, cwd=tmp_path, env=environment, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        print(*process.communicate())
