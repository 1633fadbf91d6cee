"""Inputs and outputs that stay on the GPU."""

import cv2
import numpy as np
import pytest
import wgpu

import vulcam
from tests.support.graphs import GraphBuilder, assert_outputs_match, run_onnxruntime
from tests.support.models import red_model
from tests.support.networks import assert_identical, limited_device, small_network
from vulcam.backends.device.staging import Download, Upload

PIXELS = np.random.default_rng(0).integers(0, 256, (7, 11, 4), np.uint8)
USAGE = "TEXTURE_BINDING|COPY_DST|COPY_SRC|RENDER_ATTACHMENT"


def texture_of(gpu, pixels=PIXELS, format="rgba8unorm", usage=USAGE):
    height, width, _ = pixels.shape
    texture = gpu.device.create_texture(size=(width, height, 1), format=format, usage=usage)
    gpu.device.queue.write_texture({"texture": texture}, pixels, {"bytes_per_row": width * 4}, texture.size)
    return texture


def pixels_of(gpu, texture):
    data = gpu.device.queue.read_texture(
        {"texture": texture}, {"bytes_per_row": texture.width * 4}, texture.size
    )
    return np.frombuffer(data, np.uint8).reshape(texture.height, texture.width, 4)


def identity(gpu, *shape):
    graph = GraphBuilder()
    return vulcam.Worker(
        graph.model(graph.Identity(graph.input(*shape, name="in"), name="out")), device=gpu.device
    )


@pytest.mark.parametrize("format", ["rgba8unorm", "rgba8unorm-srgb", "bgra8unorm"])
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_a_texture_goes_in_and_comes_out_with_its_own_bytes(gpu, format, layout):
    worker = identity(gpu, *((1, 3, "h", "w") if layout == "nchw" else (1, "h", "w", 3)))
    given = vulcam.TextureInput(texture_of(gpu, format=format), scale=(2, 4, 8), bias=-1)
    tensor = worker.run({"in": given})["out"]
    rgb = PIXELS[..., 2::-1] if format.startswith("bgra") else PIXELS[..., :3]
    seen = tensor[0].transpose(1, 2, 0) if layout == "nchw" else tensor[0]
    np.testing.assert_allclose((seen + 1) / (2, 4, 8) * 255, rgb, atol=0.5)

    target = texture_of(gpu, np.zeros_like(PIXELS), format)
    worker.peek().to_texture(target, scale=(1 / 2, 1 / 4, 1 / 8), bias=(1 / 2, 1 / 4, 1 / 8))
    np.testing.assert_allclose(pixels_of(gpu, target)[..., :3], PIXELS[..., :3], atol=int("srgb" in format))


def test_a_card_says_how_a_texture_is_normalised(gpu):
    worker = vulcam.Worker(red_model(), device=gpu.device)
    card = worker.model.card
    array = ((PIXELS[..., :3] - np.array(card.mean)) / card.std).transpose(2, 0, 1)[None]
    (expected,), (actual,) = (worker.run({card.input: given}).values() for given in (array, texture_of(gpu)))
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_a_texture_is_shrunk_without_aliasing(gpu):
    stripes = np.zeros((40, 40, 4), np.uint8)
    stripes[:, ::4] = 255
    tensor = identity(gpu, 1, 3, 5, 5).run({"in": texture_of(gpu, stripes)})["out"]
    np.testing.assert_allclose(tensor[..., 1:-1], 0.25, atol=1e-5)


def test_one_channel_is_stretched_as_grey(gpu):
    worker, mask = identity(gpu, 1, 1, 7, 11), PIXELS[..., 0].astype(np.float32)
    worker.submit({"in": mask[None, None]}, readback=False)
    assert (pixels_of(gpu, worker.peek("out").to_texture(scale=1 / 255)) == PIXELS[..., [0, 0, 0, 3]])[
        ..., :3
    ].all()
    larger = worker.peek().to_texture(texture_of(gpu, np.zeros((21, 33, 4), np.uint8)), scale=1 / 255)
    np.testing.assert_allclose(pixels_of(gpu, larger)[..., 1], cv2.resize(mask, (33, 21)), atol=1)


def test_workers_chain_with_no_copy_through_the_host(gpu, monkeypatch):
    model, feeds = small_network()
    first, second = vulcam.Worker(model, device=gpu.device), identity(gpu, 1, 23, 19, 5)
    expected = first.run(feeds)["output"]
    first.run({"image": -feeds["image"]})
    buffer = gpu.device.create_buffer_with_data(data=feeds["image"], usage=wgpu.BufferUsage.COPY_SRC)
    with monkeypatch.context() as patch:
        patch.setattr(Upload, "write", lambda self, arrays: arrays and pytest.fail("an upload"))
        patch.setattr(Download, "read", lambda self: self.spans and pytest.fail("a download"))
        first.submit({"image": buffer}, readback=False)
        outputs = second.submit({"in": first.peek()}, readback=False).result()
    np.testing.assert_array_equal(outputs["out"].numpy(), expected)


def test_a_started_job_takes_its_texture_at_once(gpu):
    worker, texture = identity(gpu, 1, 3, 7, 11), texture_of(gpu)
    expected = worker.run({"in": texture})
    job = worker.start({"in": texture})
    gpu.device.queue.write_texture({"texture": texture}, 255 - PIXELS, {"bytes_per_row": 44}, texture.size)
    with pytest.raises(vulcam.UsageError, match="step the started one"):
        worker.peek()
    assert_identical(job.result(), expected)
    worker.start({"in": texture}).cancel()
    with pytest.raises(vulcam.UsageError, match="nothing to peek"):
        worker.peek()


def test_wrong_gpu_inputs_are_refused(gpu):
    worker, texture = identity(gpu, 1, 3, 7, 11), texture_of(gpu)
    elsewhere = limited_device(gpu)
    foreign = elsewhere.create_buffer(size=1024, usage="COPY_SRC")
    for given, message in [
        (texture_of(gpu, usage="COPY_DST"), "TEXTURE_BINDING"),
        (texture_of(gpu, format="rgba8uint"), "float or unorm"),
        (vulcam.TextureInput(texture, size=(5, 5)), "cannot be 5x5"),
        (vulcam.TextureInput(texture, scale=(1, 2)), "each of the 3 channels"),
        (vulcam.TextureInput(texture, size=5), "width, height"),
        (texture.create_view(), "not a GPUTextureView"),
        (gpu.device.create_texture(size=(3, 3, 1), dimension="3d", format="r8unorm", usage=4), "2D"),
        (gpu.allocate(1024, wgpu.BufferUsage.COPY_SRC, mapped=True), "Unmap it"),
        (gpu.buffer(16), "924 bytes"),
        (vulcam.GpuTensor.of(elsewhere, foreign, (1, 3, 7, 11)), "another device"),
        (foreign, "another device"),
    ]:
        with pytest.raises(vulcam.UsageError, match=message):
            worker.run({"in": given})
    with pytest.raises(vulcam.UsageError, match="needs the compute backend"):
        vulcam.Worker(worker.model, "cpu").run({"in": texture})


@pytest.mark.parametrize("layers", [3, 4])
def test_a_worker_takes_its_own_output_into_memory_that_it_reuses(gpu, layers):
    """The input ends inside a vector, whose other lanes a wider tensor has written."""
    graph = GraphBuilder()
    x = graph.input(5)
    y = graph.Mul(graph.ReduceSum(x), graph.random(1, 8))
    for columns in [*[8] * layers, 5]:
        y = graph.MatMul(y, graph.random(8, columns))
    model = graph.model(graph.Reshape(y, [5]))
    worker, expected = vulcam.Worker(model, "compute"), graph.feeds
    worker.run(expected)
    for _ in range(2):
        expected = {x: next(iter(run_onnxruntime(model, expected).values()))}
        outputs = worker.run({x: worker.peek()})
    assert_outputs_match(outputs, run_onnxruntime(model, expected))
