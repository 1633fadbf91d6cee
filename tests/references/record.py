"""Record what the makers' own libraries find, so that the tests need none of them.

    python tests/references/record.py           the files in VULCAM_TEST_DATA, into makers.json here
    python tests/references/record.py FOLDER    seeded exports of every kind, into FOLDER with a makers.json

It needs ultralytics, rtmlib, onnxruntime and ncnn, and does not use Vulcam.
"""

import base64
import json
import os
import shutil
import sys
from importlib.metadata import version
from pathlib import Path

os.environ |= {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "ORT_DISABLE_TELEMETRY": "1"}

import cv2
import ncnn
import numpy as np
import rtmlib
import torch
import ultralytics
import yaml

DATA = Path(os.environ["VULCAM_TEST_DATA"]).resolve()
MASK_STEP = 4  # a mask is kept as every fourth pixel of every fourth row
# Name: the architecture, changes to it, and the export's options.
VARIANTS = {
    "v8-detect": ("yolov8n", {"nc": 3}, {}),
    "v8-pose-5x2": ("yolov8n-pose", {"nc": 2, "kpt_shape": [5, 2]}, {}),
    "v8-segment-dynamic": ("yolov8n-seg", {"nc": 3}, {"dynamic": True}),
    "11-detect-nms": ("yolo11n", {"nc": 80}, {"nms": True}),
    "11-pose-nms-dynamic": ("yolo11n-pose", {"nc": 1}, {"nms": True, "dynamic": True}),
    "11-pose-f16": ("yolo11n-pose", {"nc": 1, "kpt_shape": [21, 3]}, {"quantize": 16}),
    "11-segment-nms": ("yolo11n-seg", {"nc": 2}, {"nms": True}),
    "26-detect-end-to-end": ("yolo26n", {"nc": 80}, {"nms": False}),
    "26-pose-dynamic": ("yolo26n-pose", {"nc": 1}, {"dynamic": True}),
    "26-pose-end-to-end": ("yolo26n-pose", {"nc": 1}, {"nms": False}),
    "26-segment-end-to-end-dynamic": ("yolo26n-seg", {"nc": 3}, {"nms": False, "dynamic": True}),
}


def photos():
    """The first four that have three people or more, at a size that no library has to filter down."""
    found = json.loads(next((DATA / "coco").glob("*.json")).read_text())
    for image in sorted(found["images"], key=lambda image: image["file_name"]):
        people = [a for a in found["annotations"] if a["image_id"] == image["id"] and a["num_keypoints"]]
        if (
            len(people) >= 3
            and max(image["width"], image["height"]) == 640
            and image["height"] % 2 == 0 == image["width"] % 2
        ):
            path = next((DATA / "coco").rglob(image["file_name"]))
            boxes = [[x, y, x + w, y + h] for x, y, w, h in (person["bbox"] for person in people[:3])]
            yield path.relative_to(DATA).as_posix(), cv2.imread(str(path)), boxes


def shrunk(find, long_side):
    """Seeded weights answer wildly to a difference in resizing, so these get pictures that need none."""

    def find_in_small(picture, boxes):
        size = [round(side * long_side / 640) for side in picture.shape[1::-1]]
        return find(cv2.resize(picture, size, interpolation=cv2.INTER_AREA), boxes) | {"resized": size}

    return find_in_small


def listed(array, digits=2):
    return np.asarray(array, float).round(digits).tolist()


def by_ultralytics(path):
    model = ultralytics.YOLO(path)

    def find(picture, _):
        (result,) = model.predict(picture, imgsz=max(picture.shape), verbose=False, device="cpu")
        boxes = result.boxes
        found = {"boxes": listed(boxes.xyxy), "scores": listed(boxes.conf, 3), "classes": listed(boxes.cls)}
        if result.keypoints is not None:
            found["keypoints"] = listed(result.keypoints.data)
        if result.masks is not None:
            wanted = [
                result.names[int(n)] == "person" or "person" not in result.names.values() for n in boxes.cls
            ]
            mask = result.masks.data.numpy()[wanted].any(axis=0)  # It covers the padding too.
            (height, width), (top, left) = picture.shape[:2], np.subtract(mask.shape, picture.shape[:2]) // 2
            mask = mask[top : top + height : MASK_STEP, left : left + width : MASK_STEP]
            found["mask"] = base64.b64encode(np.packbits(mask)).decode()
        return found

    return find


def by_rtmdet(path):
    model = rtmlib.RTMDet(str(path), (320, 320))
    return lambda picture, _: {"boxes": listed(model(picture))}


def by_yolox(path):
    """rtmlib rounds a resized picture's sides down, as Megvii does, so this gets pictures that need none."""
    model = rtmlib.YOLOX(str(path), (416, 416), det_mode="multiclass", score_thr=0.3)

    def find(picture, _):
        boxes, classes = model(picture)
        return {"boxes": listed(boxes), "classes": listed(classes), "min_score": 0.3}

    return shrunk(find, 416)


def by_humanart(path):
    """Its suppression is inside the file."""
    model = rtmlib.YOLOX(str(path), (416, 416), score_thr=0.3)
    return shrunk(lambda picture, _: {"boxes": listed(model(picture)), "min_score": 0.3}, 416)


def by_rtmo(path):
    model = rtmlib.RTMO(str(path), (416, 416), score_thr=0.25)  # Its random weights seldom reach 0.7.

    def find(picture, _):
        poses = [pose for pose in np.dstack(model(picture)) if pose.any()]  # Nobody comes as a pose of zeros.
        return {"keypoints": listed(poses), "min_score": 0.25}

    return shrunk(find, 416)


def by_rtmpose(path):
    model = rtmlib.RTMPose(str(path))
    return lambda picture, boxes: {
        "given": boxes,
        "keypoints": listed(np.dstack(model(picture[..., ::-1], boxes))),
    }


def by_ncnn(path):
    """PP-TinyPose as PaddleDetection describes it: a padded crop, heatmaps, and DARK's Newton step."""
    net = ncnn.Net()
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    net.load_param(str(path))
    net.load_model(str(path.with_suffix(".bin")))

    def peak(heatmap):
        y, x = np.unravel_index(heatmap.argmax(), heatmap.shape)
        point = np.array([x, y], float)
        if 1 < x < heatmap.shape[1] - 2 and 1 < y < heatmap.shape[0] - 2:
            log = np.log(np.maximum(cv2.GaussianBlur(heatmap, (3, 3), 0), 1e-10))
            slopes = np.gradient(log)[::-1]
            hessian = np.array([np.gradient(slope)[::-1] for slope in slopes])[..., y, x]
            point -= np.linalg.pinv(hessian) @ np.array(slopes)[:, y, x]
        return [*point * 4, heatmap.max()]

    def pose(picture, box):
        centre, sides = np.add(box[:2], box[2:]) / 2, np.subtract(box[2:], box[:2])
        scale = 1.25 * max(sides / (192, 256))
        corner = centre - scale * np.array([96, 128])
        matrix = np.column_stack([np.eye(2) * scale, corner])
        crop = cv2.warpAffine(picture, matrix, (192, 256), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        planes = (crop[..., ::-1] / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        planes = np.ascontiguousarray(planes.transpose(2, 0, 1), np.float32)
        with net.create_extractor() as extractor:
            extractor.input(net.input_names()[0], ncnn.Mat(planes).clone())
            heatmaps = np.array(extractor.extract(net.output_names()[0])[1])
        return np.array([peak(heatmap) for heatmap in heatmaps]) * (scale, scale, 1) + (*corner, 0)

    return lambda picture, boxes: {"given": boxes, "keypoints": listed([pose(picture, box) for box in boxes])}


def export(name, pictures):
    """Fresh weights pass on almost no signal, so the statistics are taken from the photos, and the classes'
    biases are set so that some anchors pass the threshold."""
    if Path(f"{name}.onnx").exists():
        return f"{name}.onnx"
    architecture, changes, options = VARIANTS[name]
    torch.manual_seed(0)
    usual = ultralytics.YOLO(f"{architecture}.yaml")
    nano = {"scales": {"n": usual.model.yaml["scales"]["n"]}}
    Path(f"{name}.yaml").write_text(yaml.safe_dump(usual.model.yaml | nano | changes))
    yolo = ultralytics.YOLO(f"{name}.yaml", task=usual.task)
    batch = np.stack([cv2.resize(picture, (320, 320))[..., ::-1] for picture in pictures]) / np.float32(255)

    def calibrate(layer, _, logits):
        layer.weight /= logits.std(dim=(0, 2, 3)).reshape(-1, 1, 1, 1)
        spread = (logits - layer.bias.reshape(-1, 1, 1)) / logits.std(dim=(0, 2, 3), keepdim=True)
        layer.bias[:] = -1.1 - spread.amax(dim=1).flatten().quantile(0.995)

    for path, layer in yolo.model.named_modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
            layer.weight.data[:], layer.bias.data[:] = (
                0.5,
                0.5,
            )  # Smoother, so that rounding is not amplified.
        elif isinstance(layer, torch.nn.Conv2d) and layer.bias is not None and "cv3" in path:
            layer.register_forward_hook(calibrate)
    with torch.no_grad():
        yolo.model.train()(torch.from_numpy(batch).permute(0, 3, 1, 2))
    for layer in yolo.model.eval().modules():
        layer._forward_hooks.clear()
    return shutil.move(yolo.export(format="onnx", imgsz=320, **options), f"{name}.onnx")


def main():
    ultralytics.settings.update({"sync": False})
    chosen = list(photos())[:4]
    if sys.argv[1:]:
        os.chdir(folder := Path(sys.argv[1]).resolve())
        pictures = [picture for _, picture, _ in chosen]
        finders = {f"{name}.onnx": shrunk(by_ultralytics(export(name, pictures)), 320) for name in VARIANTS}
    else:
        folder = Path(__file__).parent
        makers = {
            "standins/yolo11n-pose.onnx": by_ultralytics,
            "standins/yolo11n-seg.onnx": by_ultralytics,
            "standins/rtmpose-t.onnx": by_rtmpose,
            "standins/rtmo-t.onnx": by_rtmo,
            "onnx/rtmdet_nano_person.onnx": by_rtmdet,
            "models/openmmlab/rtmpose-s_halpe26.onnx": by_rtmpose,
            "models/yolox/yolox_nano.onnx": by_yolox,
            "models/openmmlab/yolox-tiny_humanart.onnx": by_humanart,
            "models/tinypose/tinypose_256x192.param": by_ncnn,
        }
        finders = {name: maker(DATA / name) for name, maker in makers.items()}
    found = {name: {photo: find(*rest) for photo, *rest in chosen} for name, find in finders.items()}
    versions = {name: version(name) for name in ("ultralytics", "rtmlib", "ncnn", "onnxruntime")}
    text = json.dumps({"versions": versions, "models": found}, separators=(",", ":"))
    (folder / "makers.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
