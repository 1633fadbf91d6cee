import os
import subprocess
import sys

import pytest

from tests.support.clips import write_clip
from tests.support.command import start, vulcam
from tests.support.models import save_red_model
from vulcam import __version__
from vulcam.app.cli import COMMANDS


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_every_help_has_an_example(command):
    _, _, examples = vulcam(*command.split(), "--help").stdout.partition("Example")
    assert f"  vulcam {command}" in examples


def test_help_loads_no_large_library():
    code = "import sys, vulcam.app.cli as c; c.cli(['--help'], standalone_mode=False); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert set(COMMANDS.values()) <= loaded
    assert not loaded & {"av", "cv2", "jinja2", "numpy", "onnx", "onnxruntime", "rendercanvas", "wgpu"}


def test_version():
    assert vulcam("--version").stdout == f"vulcam {__version__}\n"


def test_the_shell_completes_commands_and_choices():
    for line, expected in [("vulcam ru", ["run"]), ("vulcam run --effect p", ["parts", "people"])]:
        request = {
            "_VULCAM_COMPLETE": "bash_complete",
            "COMP_WORDS": line,
            "COMP_CWORD": str(line.count(" ")),
        }
        with start(env=os.environ | request) as process:
            assert process.communicate()[0].split() == [f"plain,{word}" for word in expected]


@pytest.mark.parametrize(
    ("module", "failure", "advice"),
    [
        ("cv2", "libGL.so.1: cannot open shared object file", "Install libgl1"),
        ("onnxruntime", "DLL load failed while importing onnxruntime_pybind11_state", "C++ Redistributable"),
    ],
)
def test_a_missing_system_library_gets_one_line_that_says_what_to_install(tmp_path, module, failure, advice):
    (tmp_path / f"{module}.py").write_text(f"raise ImportError({failure!r})")
    arguments = (write_clip(tmp_path / "clip.mp4"), "--model", save_red_model(tmp_path), "--backend", "cpu")
    path = {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    with start("run", *arguments, "--masks", tmp_path / "masks", env=os.environ | path) as process:
        (line,) = process.communicate()[1].splitlines()
    assert (process.returncode, advice in line) == (1, True)


# A stand-in for a library in C++, which makes an ImportError of whatever is raised while it loads.
STOPPED_LIBRARY = """
import signal, sys
try:
    signal.raise_signal(signal.{name})
except BaseException as error:
    raise ImportError("initialization failed") from error
sys.path.remove({folder!r})
del sys.modules[__name__]
__import__(__name__)
"""


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
@pytest.mark.parametrize("library", ["click", "numpy"], ids=["at start-up", "in the command"])
def test_a_stop_while_a_library_loads_is_quiet(tmp_path, library, name):
    (tmp_path / f"{library}.py").write_text(STOPPED_LIBRARY.format(name=name, folder=str(tmp_path)))
    path = {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    with start("run", tmp_path / "clip.mp4", "--json", "-", env=os.environ | path) as process:
        assert (process.communicate(), process.returncode) == (("", ""), 130)


def test_a_name_outside_the_code_page_of_standard_output_is_escaped(tmp_path):
    code_page = {"PYTHONIOENCODING": "cp1252"}
    with start("models", "--model-dir", tmp_path / "動画", env=os.environ | code_page) as process:
        assert process.communicate()[0].endswith("\\u52d5\\u753b\n")
