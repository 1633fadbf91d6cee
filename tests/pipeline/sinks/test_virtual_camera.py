import sys
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from vulcam.errors import OutputError
from vulcam.pipeline.result import Result
from vulcam.pipeline.sinks.virtual_camera import VirtualCameraSink


@pytest.fixture
def driver(monkeypatch):
    camera = Mock()
    module = SimpleNamespace(Camera=camera, PixelFormat=SimpleNamespace(BGR="BGR"))
    monkeypatch.setitem(sys.modules, "pyvirtualcam", module)
    return camera


def sent(driver, picture):
    VirtualCameraSink((63, 32), 30).write("camera", Result(0, 0, *picture.shape[1::-1], rendered=picture))
    driver.assert_called_once_with(64, 32, 30, fmt="BGR")
    return driver.return_value.send.call_args.args[0]


def test_another_shape_gets_bars(driver):
    picture = sent(driver, np.full((10, 10, 3), 200, np.uint8))
    assert picture.shape == (32, 64, 3)
    assert list(picture[5, :, 0]) == [0] * 16 + [200] * 32 + [0] * 16


def test_what_is_transparent_is_not_sent(driver):
    picture = np.full((32, 64, 4), (10, 20, 30, 255), np.uint8)
    picture[:, 32:, 3] = 0
    assert sent(driver, picture)[0, [0, 63]].tolist() == [[10, 20, 30], [0, 0, 0]]


def test_a_missing_driver_or_package_gets_a_hint(driver, monkeypatch):
    driver.side_effect = RuntimeError("no device")
    with pytest.raises(OutputError, match=r"v4l2loopback|OBS"):
        VirtualCameraSink((64, 32), 30)
    monkeypatch.setitem(sys.modules, "pyvirtualcam", None)
    with pytest.raises(OutputError, match="pip install pyvirtualcam"):
        VirtualCameraSink((64, 32), 30)
