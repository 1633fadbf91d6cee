import os
import shutil
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import vulcam  # This also turns onnxruntime's telemetry off, before any test loads that.
from vulcam.models.folders import model_folder

USUAL_ENVIRONMENT, USUAL_MODELS = dict(os.environ), model_folder()
#: What tests need of the catalogue, besides the defaults.
FURTHER_MODELS = "tinypose posenet posenet-mobilenet-050 gestures blazepose-lite selfie-landscape face"


@pytest.fixture(scope="session")
def data():
    """The folder of real models, photos and clips."""
    if "VULCAM_TEST_DATA" not in os.environ:
        pytest.skip("they need other people's photos and clips in VULCAM_TEST_DATA (see docs/testing.md)")
    return Path(os.environ["VULCAM_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def catalogue(_isolated_environment):
    """For a test that needs real weights but no footage. With no data, they are downloaded as usual."""
    if "VULCAM_TEST_DATA" in os.environ:
        return
    usual = [f"--download={name}" for name in ("", *FURTHER_MODELS.split())]
    for wanted in (usual, ["--download=bodypix", "--stride=8"]):
        command = [sys.executable, "-m", "vulcam.app", "models", *wanted]
        if subprocess.run(command, env=USUAL_ENVIRONMENT, capture_output=True).returncode:
            pytest.skip("they need models that could not be downloaded (try `vulcam models --download`)")
    shutil.copytree(USUAL_MODELS, os.environ["VULCAM_MODELS"], dirs_exist_ok=True)


@pytest.fixture(scope="session")
def gpu():
    """The device that the `compute` backend uses: hardware if there is any, else software."""
    from vulcam.backends.choice import choose
    from vulcam.errors import DeviceError

    try:
        return choose("compute").gpu
    except DeviceError as error:
        pytest.skip(str(error))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """A test that asks for f16 ends there on a driver that has none, such as SwiftShader."""
    try:
        return (yield)
    except vulcam.DeviceError as error:
        if "lacks shader-f16" in str(error):
            pytest.skip(str(error))
        raise


@pytest.fixture(params=["cpu", "compute"])
def backend(request):
    if request.param != "cpu":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture(scope="session", autouse=True)
def _isolated_environment(tmp_path_factory):
    """Keep tests away from the user's cache and from the real download hosts."""
    data = os.environ.get("VULCAM_TEST_DATA")
    models = Path(data, "models").resolve() if data else tmp_path_factory.mktemp("models")
    with socket.create_server(("127.0.0.1", 0)) as server:  # Once it is closed, its port refuses at once.
        closed_port = server.getsockname()[1]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VULCAM_MODELS", str(models))
        patch.setenv("VULCAM_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("VULCAM_MIRROR", f"http://127.0.0.1:{closed_port}")
        patch.setenv("MPLBACKEND", "agg")  # Examples that plot open no window.
        patch.setenv("PIP_CONFIG_FILE", os.devnull)  # Some models have a second source, through pip.
        patch.setenv("PIP_NO_INDEX", "1")
        patch.delenv("PIP_FIND_LINKS", raising=False)
        yield


def pytest_terminal_summary(terminalreporter):
    skipped = terminalreporter.stats.get("skipped", ())
    if reasons := Counter(each.longrepr[2].removeprefix("Skipped: ") for each in skipped):
        parts = (f"{count} since {reason.rstrip('.')}" for reason, count in reasons.most_common())
        terminalreporter.write_line(f"Skipped {'; '.join(parts)}.", yellow=True)
