import cv2
import pytest

from tests.support.clips import scene
from tests.support.command import vulcam
from tests.support.models import save_pose_model
from tests.support.osc import Receiver


@pytest.mark.parametrize("is_saved", [False, True])
def test_every_osc_address_is_sent_to(tmp_path, is_saved):
    cv2.imwrite(str(tmp_path / "a.png"), scene())
    model = save_pose_model(tmp_path)
    command = "run", tmp_path / "a.png", "--model", model, "--backend", "cpu", "--size", 65
    with Receiver() as first, Receiver() as second:
        (tmp_path / "a.toml").write_text(f"osc = {[first.address, second.address]}")
        given = ("--osc", first.address, "--osc", second.address)
        vulcam(*command, *(("--config", tmp_path / "a.toml") if is_saved else given))
        assert first.message().address == second.message().address == "/vulcam/frame"
