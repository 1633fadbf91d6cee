"""YuNet's boxes against those of OpenCV's FaceDetectorYN, on the same file."""

import cv2
import numpy as np
import onnx
import pytest

from vulcam import Pipeline, load_model


@pytest.mark.parametrize("size", [(640, 480), (480, 640)])
def test_it_finds_what_opencv_does(data, tmp_path, backend, size):
    picture = cv2.resize(
        cv2.imread(str(data / "photos/pexels-fauxels-3184419.jpg")), size, interpolation=cv2.INTER_AREA
    )
    fixed = onnx.load(data / "models/yunet/yunet_n_dynamic.onnx")  # OpenCV takes no dynamic axes.
    shape = (1, 3, size[1], size[0])
    for axis, length in zip(fixed.graph.input[0].type.tensor_type.shape.dim, shape, strict=True):
        axis.dim_value = length
    onnx.save(fixed, tmp_path / "fixed.onnx")
    _, faces = cv2.FaceDetectorYN.create(str(tmp_path / "fixed.onnx"), "", size, 0.6, 0.3).detect(picture)
    assert len(faces) >= 3
    for model in ("yunet", load_model(fixed)):
        with Pipeline(model, backend=backend, quality="plain") as pipeline:
            found = pipeline.process(picture).objects
        assert {each.label for each in found} == {"face"}
        np.testing.assert_allclose([each.score for each in found], faces[:, 14], atol=1e-3)
        corners = np.hstack([faces[:, :2], faces[:, :2] + faces[:, 2:4]])
        np.testing.assert_allclose([each.box for each in found], corners.clip(0, size * 2), atol=0.05)
