"""Each tool as its users call it. A tool's packages are imported only in the process that runs it."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import cv2
import numpy as np

YOLO_POSE, RTMPOSE = "standins/yolo11n-pose.onnx", "models/openmmlab/rtmpose-s_halpe26.onnx"
YOLOX_NANO, YOLOX_TINY = "models/yolox/yolox_nano.onnx", "models/openmmlab/yolox-tiny_humanart.onnx"
Frames = Iterator[np.ndarray]


class Player(NamedTuple):
    #: Takes the next BGR frame to keypoints in the host's memory, and returns the number of people.
    step: Callable[[], int]
    setting: str


def data_file(name: str) -> Path:
    """It must exist, since a peer would take any other name for something to download."""
    return Path(os.environ["VULCAM_TEST_DATA"], name).resolve(strict=True)


def vulcam_alone(frames: Frames, file: str | None = None, **settings: Any) -> Player:
    import vulcam

    pipeline = vulcam.Pipeline(file and data_file(file), outputs="poses", **settings)
    return Player(lambda: len(pipeline.process(next(frames)).poses), str(pipeline.choice))


def vulcam_following(frames: Frames, model: str | None = None, **settings: Any) -> Player:
    import vulcam

    pipeline = vulcam.Pipeline(model, outputs="poses", **settings)
    results = pipeline.stream(frames, ahead=False)
    return Player(lambda: len(next(results).poses), str(pipeline.choice))


def ultralytics_model() -> Any:
    """YOLO11n-pose, built from its yaml, with the weights of the ONNX file that Vulcam runs."""
    import onnx
    import torch
    import ultralytics

    ultralytics.settings.update({"sync": False})  # its telemetry
    yolo = ultralytics.YOLO("yolo11n-pose.yaml")
    yolo.model = type(yolo.model)(yolo.model.yaml, nc=1, verbose=False).eval().fuse(verbose=False)
    yolo.model.names, yolo.model.task, yolo.model.args = {0: "person"}, "pose", {"imgsz": 640}
    stored = {tensor.name: tensor for tensor in onnx.load(data_file(YOLO_POSE)).graph.initializer}
    weights = {name: onnx.numpy_helper.to_array(stored[name]) for name in yolo.model.state_dict()}
    yolo.model.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    return yolo


def ultralytics_pytorch(frames: Frames) -> Player:
    import torch

    yolo, torch.backends.cudnn.benchmark = ultralytics_model(), True
    options = {"device": 0, "quantize": 16} if torch.cuda.is_available() else {"device": "cpu"}
    yolo.predict(next(frames), verbose=False, **options)

    def step() -> int:
        (result,) = yolo.predictor(next(frames))  # `predict` would check its options again
        return len(result.keypoints.data.cpu().numpy())

    return Player(step, f"PyTorch {torch.__version__}, {options}")


def cuda_graph(frames: Frames) -> Player:
    """As an expert writes it for one card: resizing and network in one CUDA graph, and no suppression."""
    import torch

    network, torch.backends.cudnn.benchmark = ultralytics_model().model, True
    network = network.cuda().half().to(memory_format=torch.channels_last)
    pinned = torch.from_numpy(next(frames)).pin_memory()
    picture = pinned.cuda()

    @torch.inference_mode()
    def best_rows() -> Any:
        planes = picture.permute(2, 0, 1)[None].half()
        small = torch.nn.functional.interpolate(planes, (360, 640), mode="bilinear").flip(1)
        rows = network(torch.nn.functional.pad(small, (0, 0, 12, 12), value=114) / 255)[0][0].T
        return rows[rows[:, 4].topk(300).indices]

    for _ in range(3):  # cuDNN chooses its kernels, which it may not do inside a graph.
        best_rows()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        rows = best_rows()

    def step() -> int:
        pinned.copy_(torch.from_numpy(next(frames)))
        picture.copy_(pinned, non_blocking=True)
        graph.replay()
        return int((rows.cpu().numpy()[:, 4] > 0.25).sum())

    return Player(step, f"PyTorch {torch.__version__}; it counts candidates, not people")


def _rtmlib_models(detector_file: str, on_webgpu: bool = False) -> SimpleNamespace:
    """rtmlib has no setting for WebGPU or for threads, so its sessions are replaced."""
    import onnxruntime
    import rtmlib

    detector = rtmlib.YOLOX(str(data_file(detector_file)), (416, 416), score_thr=0.3)
    poser = rtmlib.RTMPose(str(data_file(RTMPOSE)))
    for model in (detector, poser):
        options = onnxruntime.SessionOptions()
        # Each session has threads of its own, which would spin while the other session needs the cores.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if hasattr(os, "sched_getaffinity") and len(os.sched_getaffinity(0)) < os.cpu_count():
            options.intra_op_num_threads = len(os.sched_getaffinity(0))
        if on_webgpu:
            from benchmarks.engine.peers import webgpu_device

            options.add_provider_for_devices([webgpu_device()], {"validationMode": "disabled"})
        model.session = onnxruntime.InferenceSession(model.onnx_model, options, enable_fallback=False)
    return SimpleNamespace(det_model=detector, pose_model=poser)


def rtmlib_alone(frames: Frames, on_webgpu: bool = False) -> Player:
    models = _rtmlib_models(YOLOX_NANO, on_webgpu)

    def step() -> int:
        frame = next(frames)
        return len(models.pose_model(frame, models.det_model(frame))[0])

    return Player(step, models.pose_model.session.get_providers()[0])


def rtmlib_following(frames: Frames) -> Player:
    import rtmlib

    tracker = rtmlib.PoseTracker(lambda **_: _rtmlib_models(YOLOX_TINY), det_frequency=10, tracking=False)
    return Player(lambda: len(tracker(next(frames))[0]), "YOLOX-tiny on every tenth frame")


def mediapipe_following(frames: Frames) -> Player:
    import mediapipe

    body = mediapipe.solutions.pose.Pose(model_complexity=1)  # the full model, which is in its wheel

    def step() -> int:
        picture = cv2.cvtColor(next(frames), cv2.COLOR_BGR2RGB)
        picture.flags.writeable = False  # It is then not copied.
        return int(body.process(picture).pose_world_landmarks is not None)

    return Player(step, f"MediaPipe {mediapipe.__version__}, on the CPU")
