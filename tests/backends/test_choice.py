import os
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

import vulcam
from tests.support.clips import write_clip
from tests.support.command import PROGRAM
from tests.support.models import red_model, save_pose_model
from tests.support.networks import assert_identical, limited_device, small_network
from vulcam.backends.choice import choose
from vulcam.backends.device import adapters


@pytest.fixture(params=[True, False], ids=["hardware", "software"])
def hardware(request, gpu, monkeypatch):
    monkeypatch.setattr(adapters, "is_hardware", lambda adapter: request.param)
    return request.param


def test_auto_and_gpu_take_only_hardware(hardware):
    if hardware:
        assert choose("auto") == choose("gpu") == choose("compute")
    else:
        assert choose("auto").backend == "cpu"
        assert "Install your GPU's driver" in str(choose("auto"))
        with pytest.raises(vulcam.DeviceError, match="No hardware GPU"):
            choose("gpu")


def test_choosing_by_device_or_by_backend_gives_identical_results(hardware):
    model, feeds = small_network()
    by_device = vulcam.Worker(model, "auto")
    by_backend = vulcam.Worker(model, "compute" if hardware else "cpu")
    assert by_device.choice.backend == by_backend.choice.backend
    assert_identical(by_device.run(feeds), by_backend.run(feeds))


def test_an_adapter_is_named_by_number_or_by_part_of_its_name(gpu):
    assert choose("auto", 0).gpu is choose("auto", "0").gpu is choose("auto", gpu.name[1:].upper()).gpu is gpu
    assert gpu.name in str(choose("compute"))


def test_a_device_without_compute_gets_the_pixel_backend(gpu, monkeypatch):
    monkeypatch.setattr(adapters, "is_hardware", lambda adapter: True)
    device = limited_device(gpu, max_compute_invocations_per_workgroup=0)
    assert choose("auto", device=device).backend == choose("gpu", device=device).backend == "pixel"
    with pytest.raises(vulcam.DeviceError, match="compute shaders"):
        choose("compute", device=device)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"backend": "cuda"}, vulcam.UsageError, "auto, gpu, compute"),
        ({"precision": "int8"}, vulcam.UsageError, "auto, f32, f16"),
        ({"backend": "compute", "vendor": "acme"}, vulcam.UsageError, "nvidia, amd"),
        ({"adapter": "no such GPU"}, vulcam.DeviceError, "vulcam devices"),
        ({"device": "cuda"}, vulcam.UsageError, "use adapter"),
        ({"adapter": 99}, vulcam.DeviceError, "vulcam devices"),
    ],
)
def test_wrong_wishes_say_what_there_is(gpu, options, error, message):
    with pytest.raises(error, match=message):
        vulcam.Worker(small_network()[0], **options)


def test_f16_is_used_only_where_it_is_safe_and_possible(gpu):
    model = small_network()[0]
    safe = red_model()
    safe = replace(safe, card=replace(safe.card, half_is_safe=True))
    assert vulcam.Worker(model, "compute").precision == "f32"
    assert vulcam.Worker(safe, "compute").precision == ("f16" if gpu.has_half else "f32")
    device = limited_device(gpu)
    assert vulcam.Worker(safe, device=device).precision == "f32"
    with pytest.raises(vulcam.DeviceError, match="shader-f16"):
        vulcam.Worker(model, precision="f16", device=device)


@pytest.mark.parametrize(("backend", "code"), [("auto", 0), ("compute", 5)])
def test_with_no_driver_one_line_says_so(tmp_path, backend, code):
    """The Vulkan and EGL loaders of Linux find no driver when pointed at a file that is not there."""
    if sys.platform != "linux":
        pytest.skip("only Linux can hide its drivers")
    write_clip(tmp_path / "clip.mp4")
    hidden = dict.fromkeys(
        ["VK_DRIVER_FILES", "VK_ICD_FILENAMES", "__EGL_VENDOR_LIBRARY_FILENAMES"], "none.json"
    )
    arguments = [
        "run",
        "clip.mp4",
        "--model",
        str(save_pose_model(tmp_path)),
        "--single",  # Its random weights find more poses than `max_poses`, which would bring a warning.
        "--json",
        "-",
        "--backend",
        backend,
    ]
    run = subprocess.run(
        [*PROGRAM, *arguments],
        cwd=tmp_path,
        env=os.environ | hidden,
        capture_output=True,
        text=True,
    )
    assert run.returncode == code, run.stderr
    assert len([line for line in run.stderr.splitlines() if "Install your GPU's driver" in line]) == 1
    assert len(run.stderr.splitlines()) <= (2 if code == 0 else 1), run.stderr
    assert bool(run.stdout) == (code == 0)


@pytest.mark.parametrize(
    ("backend_type", "description", "invocations", "is_sound"),
    [
        ("OpenGL", "3.3.0 NVIDIA 580.178.04", 1024, False),
        ("OpenGL", "3.3 (Core Profile) Mesa 22.3.6", 0, True),
        ("OpenGL", "4.5 (Core Profile) Mesa 22.3.6", 1024, True),
        ("OpenGL", "OpenGL ES 3.1 Mesa 22.3.6", 256, True),
        ("Vulkan", "2.0.302", 1024, True),
    ],
)
def test_old_opengl_with_a_compute_extension_is_passed_over(backend_type, description, invocations, is_sound):
    info, limits = (
        {"backend_type": backend_type, "description": description},
        {"max-compute-invocations-per-workgroup": invocations},
    )
    assert adapters._is_sound(SimpleNamespace(info=info, limits=limits)) == is_sound


@pytest.mark.parametrize(
    "expected",
    [
        [
            "DiscreteGPU Vulkan",
            "DiscreteGPU D3D12",
            "IntegratedGPU Vulkan",
            "DiscreteGPU OpenGL",
            "CPU Vulkan",
        ],
        ["IntegratedGPU Metal", "IntegratedGPU Vulkan"],
    ],
)
def test_adapters_are_ranked_whatever_their_order(expected):
    keys = "adapter_type", "backend_type"
    found = {
        name: SimpleNamespace(info=dict(zip(keys, name.split(), strict=True))) for name in expected[::-1]
    }
    assert sorted(found, key=lambda name: adapters._rank(found[name])) == expected


@pytest.mark.parametrize("path", [None, r"C:\dxc\dxcompiler.dll"])
def test_direct3d_compiles_with_dxc_where_it_is_found(monkeypatch, path):
    given = {}
    monkeypatch.setattr(adapters, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(adapters, "find_library", {"dxcompiler": path}.get)
    monkeypatch.setattr(adapters, "set_instance_extras", given.update)
    monkeypatch.setattr(adapters.wgpu.gpu, "enumerate_adapters_sync", list)
    adapters.adapters.__wrapped__()
    assert (given.get("dx12_compiler"), given.get("dxc_path")) == ("Dxc" if path else None, path)
