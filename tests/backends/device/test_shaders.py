"""The shaders that a device's users share."""

import wgpu

SOURCE = """
@group(0) @binding(0) var<storage, read_write> number: u32;
@compute @workgroup_size(1) fn main() { number = 77; }
"""


def test_a_shader_that_is_fetched_while_its_last_user_drops_it_still_works(gpu, monkeypatch):
    """As when another thread gets the GIL in the middle of wgpu's `__del__`."""
    fetched, finalise = [], wgpu.GPUObjectBase.__del__

    def finalise_and_fetch(resource):
        finalise(resource)
        if isinstance(resource, wgpu.GPUComputePipeline) and not fetched:
            fetched.append(gpu.pipeline(SOURCE))

    pipeline = gpu.pipeline(SOURCE)
    with monkeypatch.context() as patch:
        patch.setattr(wgpu.GPUObjectBase, "__del__", finalise_and_fetch)
        del pipeline
    assert fetched
    buffer = gpu.buffer(4)
    gpu.run([gpu.dispatch("write", SOURCE, [buffer], [1])]).wait()
    assert gpu.device.queue.read_buffer(buffer).cast("I")[0] == 77
