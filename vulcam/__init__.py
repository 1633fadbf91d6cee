"""Vulcam: poses and masks from a camera or a video, on any GPU."""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING

from vulcam.errors import (
    DeviceError,
    JobCancelledError,
    JobTimeoutError,
    ModelError,
    OutputError,
    SourceError,
    UnknownPersonError,
    UnsupportedModelError,
    UsageError,
    VulcamError,
)

if TYPE_CHECKING:
    from vulcam.backends.device.tensor import GpuTensor
    from vulcam.backends.job import Job
    from vulcam.backends.resident import TextureInput
    from vulcam.backends.worker import Worker
    from vulcam.models.detections import Detections
    from vulcam.models.loading import load_model
    from vulcam.models.model import Model
    from vulcam.models.skeleton import Skeleton
    from vulcam.pipeline.measuring.conversions import to_dataframe, to_detections, to_keypoints
    from vulcam.pipeline.measuring.repetitions import RepetitionCounter
    from vulcam.pipeline.pipeline import Pipeline
    from vulcam.pipeline.result import DetectedObject, Pose, Result
    from vulcam.pipeline.rig.body import Body
    from vulcam.pipeline.rig.rig import Rig
    from vulcam.pipeline.saved.comparison import compare_results
    from vulcam.pipeline.saved.loading import load_results
    from vulcam.pipeline.saved.saving import save_results

# onnxruntime reports to Microsoft unless this is set before it loads. If the program has loaded it already,
# all that is left is to keep Vulcam's models and runs out of those reports.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
if _onnxruntime := sys.modules.get("onnxruntime"):
    _onnxruntime.disable_telemetry_events()

__version__ = "0.3.0"

__all__ = [
    "Body",
    "DetectedObject",
    "Detections",
    "DeviceError",
    "GpuTensor",
    "Job",
    "JobCancelledError",
    "JobTimeoutError",
    "Model",
    "ModelError",
    "OutputError",
    "Pipeline",
    "Pose",
    "RepetitionCounter",
    "Result",
    "Rig",
    "Skeleton",
    "SourceError",
    "TextureInput",
    "UnknownPersonError",
    "UnsupportedModelError",
    "UsageError",
    "VulcamError",
    "Worker",
    "compare_results",
    "load_model",
    "load_results",
    "save_results",
    "to_dataframe",
    "to_detections",
    "to_keypoints",
]

# Imported on first use, so that `vulcam --help` does not wait for NumPy, onnx and wgpu.
_HOMES = {
    "Body": "pipeline.rig.body",
    "DetectedObject": "pipeline.result",
    "Detections": "models.detections",
    "GpuTensor": "backends.device.tensor",
    "Job": "backends.job",
    "Model": "models.model",
    "Pipeline": "pipeline.pipeline",
    "Pose": "pipeline.result",
    "RepetitionCounter": "pipeline.measuring.repetitions",
    "Result": "pipeline.result",
    "Rig": "pipeline.rig.rig",
    "Skeleton": "models.skeleton",
    "TextureInput": "backends.resident",
    "Worker": "backends.worker",
    "compare_results": "pipeline.saved.comparison",
    "load_model": "models.loading",
    "load_results": "pipeline.saved.loading",
    "save_results": "pipeline.saved.saving",
    "to_dataframe": "pipeline.measuring.conversions",
    "to_detections": "pipeline.measuring.conversions",
    "to_keypoints": "pipeline.measuring.conversions",
}


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'vulcam' has no attribute {name!r}")
    return getattr(import_module(f"vulcam.{_HOMES[name]}"), name)
