"""Where OpenMMLab publishes its ONNX files. Each is `end2end.onnx` in a zip."""

from vulcam.models.zips import ZippedEntry

_URL = "https://download.openmmlab.com/mmpose/v1/projects/rtmposev1/onnx_sdk"
_RTMLIB_MIRROR = "https://huggingface.co/Tau-J/RTMPose/resolve/main/rtmposev1/onnx_sdk"
# Our name for each file -> its zip, and its SHA-256. OpenMMLab publishes no hashes, so these are the ones
# that several unrelated projects pin.
_FILES = {
    "rtmpose-s_halpe26": (
        "rtmpose-s_simcc-body7_pt-body7-halpe26_700e-256x192-7f134165_20230605.zip",
        "85c5d669aa0b0c7969799ea9e0620d3b8c1d3c2b6878243e98a1ef8351457986",
    ),
    "rtmpose-m_halpe26": (
        "rtmpose-m_simcc-body7_pt-body7-halpe26_700e-256x192-4d3e73dd_20230605.zip",
        "26f3a19e61304a600dfb82d1001d41d24343b89fc70a33ffc84657e0b0bf2ecf",
    ),
    "yolox-tiny_humanart": (
        "yolox_tiny_8xb8-300e_humanart-6f3252f9.zip",
        "ceb11c07298f95c50d7c5abeb906d03340c85f23aa79e3e66966e7fb6c307250",
    ),
}


def entry(gives: str, stem: str, purpose: str, megabytes: float | None) -> ZippedEntry:
    file, (archive, pin) = f"{stem}.onnx", _FILES[stem]
    return ZippedEntry(
        gives,
        "openmmlab",
        {None: file},
        _URL,
        {},
        {file: pin},
        other_urls=(_RTMLIB_MIRROR,),
        archive=archive,
        member="end2end.onnx",
        purpose=purpose,
        megabytes=megabytes,
    )
