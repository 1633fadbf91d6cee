"""HLG and PQ. The oracle is FFmpeg's own mapping of every pixel, of which the table is an approximation."""

import threading
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from tests.support import ffmpeg
from tests.support.clips import corners_of, scene, write_clip
from tests.support.waiting import eventually
from vulcam import Pipeline
from vulcam.pipeline.pixels.colour_table import ColourTable
from vulcam.pipeline.sources import open_source, tone_mapping
from vulcam.pipeline.sources.conversion import Converter
from vulcam.pipeline.sources.ffmpeg import Filters, view_of
from vulcam.pipeline.tracking.thumbnail import Thumbnail

HLG, PQ = "arib-std-b67", "smpte2084"
CURVES = {HLG: 18, PQ: 16}
LOSSLESS_HEVC = "-c:v libx265 -x265-params log-level=0:lossless=1:bframes=0"
DISPLAY_OF_1000_NITS = "master-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,1)"


@pytest.fixture(scope="module")
def by_ffmpeg():
    """One graph for all sizes would build its table for each, so frames are padded to one size."""
    mapping = Filters(lambda frame: tone_mapping._TONE_MAPPING)
    padding = ["scale=flags=bicubic+accurate_rnd:out_range=tv", "format=yuv444p10le", "pad=256:256"]

    def mapped(frame):
        return mapping(Filters(lambda frame: padding)(frame)).to_ndarray()[: frame.height, : frame.width]

    return mapped


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("clip") / "clip.mp4")


def graded(source, target, curve=HLG, options="-c:v ffv1", after="format=yuv420p10le"):
    grade = f"zscale=tin=bt709:pin=bt709:t={curve}:p=bt2020:m=bt2020nc:npl=203,{after}"
    tags = f"-color_trc {curve} -color_primaries bt2020 -colorspace bt2020nc"
    return ffmpeg.convert(source, target, f"-vf {grade} {tags} {options}")


def decoded(path):
    with av.open(path) as file:
        return list(file.decode(video=0))


def read(path):
    with open_source(path) as source:
        return [frame.to_bgr() for frame in source]


def frame_of(planes, layout, curve):
    frame = av.VideoFrame(*planes[0].shape[::-1], layout)
    frame.colorspace, frame.color_range, frame.color_primaries, frame.color_trc = 9, 1, 9, CURVES[curve]
    for plane, levels in zip(frame.planes, planes, strict=True):
        view_of(plane, np.uint16)[:] = levels
    return frame


def difference(one, other):
    assert one.shape == other.shape
    return np.abs(one.astype(int) - other)


@pytest.mark.parametrize("curve", CURVES)
def test_every_colour_is_near_ffmpegs(curve, by_ffmpeg):
    red, green, blue = np.random.default_rng(0).random((3, 256, 256))
    luma = 0.2627 * red + 0.678 * green + 0.0593 * blue
    planes = 64 + 876 * luma, 512 + 896 * (blue - luma) / 1.8814, 512 + 896 * (red - luma) / 1.4746
    frame = frame_of(np.round(planes), "yuv444p10le", curve)
    errors = difference(Converter("colours")(frame).to_bgr(), by_ffmpeg(frame))
    assert errors.mean() < 1
    assert np.percentile(errors, 99) <= 4


def test_a_phones_video_is_near_ffmpegs_mapping(data):
    path = data / "video/awkward/dolbyVision-hdr.MOV"
    expected = Filters(lambda frame: tone_mapping._TONE_MAPPING)(decoded(path)[-1]).to_ndarray()
    with open_source(path) as source:
        *_, frame = source
    assert frame.format == "i420"  # Half as much to upload as BGR.
    errors = difference(frame.to_bgr(), np.rot90(expected, -1))
    assert errors.mean() < 1
    assert np.percentile(errors, 99) <= 4


@pytest.mark.parametrize(("curve", "paper_white", "shown"), [(HLG, 721, 220), (PQ, 573, 202)])
def test_greys_stay_grey_and_in_order(curve, paper_white, shown):
    ramp = np.tile(np.arange(1024), (2, 1))
    picture = Converter("greys")(frame_of([ramp, 512, 512], "yuv420p10le", curve)).to_bgr()[0].astype(int)
    assert np.ptp(picture, axis=1).max() <= 2
    greys = picture[:, 1]
    assert greys[:65].max() == 0
    assert greys[paper_white] == pytest.approx(shown, abs=1)
    assert greys[944:].min() >= 254
    assert set(np.diff(greys)) == {0, 1}  # No level is left out, so a sky has no bands.


@pytest.mark.parametrize("layout", ["yuv420p10le", "yuv422p10le"])
@pytest.mark.parametrize("size", [(1, 1), (2, 1), (1, 2), (3, 3), (2, 7), (63, 4), (101, 37)])
def test_subsampled_chroma_stays_with_its_own_pixels(layout, size):
    (width, height), down = size, 2 if layout == "yuv420p10le" else 1
    shape = -(-height // down), -(-width // 2)
    small = np.random.default_rng(width).integers(400, 600, (3, *shape))
    whole = small.repeat(down, 1).repeat(2, 2)[:, :height, :width]
    subsampled = Converter("small")(frame_of([whole[0], *small[1:]], layout, HLG))
    assert np.array_equal(
        subsampled.to_bgr(), Converter("whole")(frame_of(whole, "yuv444p10le", HLG)).to_bgr()
    )


def test_levels_past_ten_bits_read_nothing_outside_the_table():
    planes = np.random.default_rng(0).integers(0, 2**16, (3, 16, 16))
    assert Converter("damaged")(frame_of(planes, "yuv444p10le", HLG)).to_bgr().shape == (16, 16, 3)


@pytest.mark.parametrize(
    ("after", "options"),
    [
        ("format=yuv420p10le", ""),
        ("format=yuv420p", ""),
        ("format=yuv420p12le", ""),
        ("format=yuv422p10le", ""),
        ("format=yuva444p10le", ""),
        ("format=yuv420p10le,zscale=r=full", "-color_range pc"),
    ],
)
def test_any_layout_and_range_has_ffmpegs_colours(clip, tmp_path, by_ffmpeg, after, options):
    path = graded(clip, tmp_path / "hdr.mkv", HLG, f"-frames 1 -c:v ffv1 {options}", after)
    assert difference(corners_of(read(path)[0]), corners_of(by_ffmpeg(decoded(path)[0]))).max() <= 4


def test_turned_and_squeezed_video_comes_out_upright_and_square(clip, tmp_path):
    (plain,) = read(graded(clip, tmp_path / "plain.mkv", options="-frames 1 -c:v ffv1"))
    squeeze = "format=yuv420p10le,scale=48:64,setsar=2"
    squeezed = graded(clip, tmp_path / "squeezed.mp4", HLG, f"-frames 1 {LOSSLESS_HEVC}", squeeze)
    with av.open(squeezed) as source, av.open(tmp_path / "turned.mp4", "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        stream.set_display_rotation(90)
        packet = next(source.demux())
        packet.stream = stream
        target.mux(packet)
    (turned,) = read(tmp_path / "turned.mp4")
    assert turned.shape == (96, 64, 3)
    assert difference(corners_of(turned), corners_of(np.rot90(plain))).max() <= 4


def test_a_still_has_ffmpegs_colours(tmp_path):
    stored, chunks = scene() // 2 + 40, PngImagePlugin.PngInfo()
    chunks.add(b"cICP", bytes([9, CURVES[HLG], 0, 1]))
    Image.fromarray(stored).save(tmp_path / "hdr.png", pnginfo=chunks)
    frame = av.VideoFrame.from_ndarray(stored, "rgb24")
    frame.color_primaries, frame.color_trc = 9, CURVES[HLG]
    expected = Filters(lambda frame: tone_mapping._TONE_MAPPING)(frame).to_ndarray()
    assert difference(read(tmp_path / "hdr.png")[0], expected).max() <= 2


def test_the_mastering_display_counts_from_where_it_appears(clip, tmp_path, by_ffmpeg):
    plain = graded(clip, tmp_path / "plain.hevc", PQ, f"-frames 2 {LOSSLESS_HEVC}")
    mastered = graded(
        clip, tmp_path / "mastered.hevc", PQ, f"-frames 2 {LOSSLESS_HEVC}:{DISPLAY_OF_1000_NITS}"
    )
    (tmp_path / "joined.hevc").write_bytes(plain.read_bytes() + mastered.read_bytes())
    pictures = [corners_of(picture) for picture in read(tmp_path / "joined.hevc")]
    assert difference(pictures[1], pictures[3]).max() > 10
    assert difference(pictures[3], corners_of(by_ffmpeg(decoded(mastered)[1]))).max() <= 4


def hdr10_plus_message(peak_nits):
    """An HEVC unit with the fields of SMPTE ST 2094-40, for a scene whose mean is a tenth of its peak."""
    # Each is a value and its bits: the version, one window, the display, the scene, and no further options.
    fields = [(1, 8), (1, 2), (400, 27), (0, 1), *[(10 * peak_nits, 17)] * 3, (peak_nits, 17), (0, 17)]
    bits = "".join(f"{value:0{width}b}" for value, width in fields)
    payload = bytes.fromhex("b5003c000104") + int(bits.ljust(128, "0"), 2).to_bytes(16)
    message = bytes([4, len(payload)]) + payload + b"\x80"
    return b"\0\0\1\x4e\1" + message.replace(b"\0\0", b"\0\0\3")


def test_hdr10_plus_follows_each_scene(clip, tmp_path):
    stream = graded(clip, tmp_path / "plain.hevc", PQ, f"-frames 1 {LOSSLESS_HEVC}").read_bytes()
    picture = stream.rindex(b"\0\0\1")
    scenes = [stream[:picture] + hdr10_plus_message(nits) + stream[picture:] for nits in (300, 4000)]
    (tmp_path / "scenes.hevc").write_bytes(b"".join(scenes))
    dim, bright = read(tmp_path / "scenes.hevc")
    assert dim.mean() > bright.mean() + 10  # A brighter scene needs more room for its highlights.


@pytest.mark.parametrize("size", [(1, 1), (3, 3), (2, 7), (101, 37), (96, 64)])
def test_the_gpu_looks_up_what_the_cpu_does(gpu, size):
    """Three frames share a batch: of two tables, and of none."""
    random, half = np.random.default_rng(0), ((size[1] + 1) // 2, (size[0] + 1) // 2)
    planes = [random.integers(0, 1024, shape) for shape in (size[::-1], half, half)]
    frames = [Converter(curve)(frame_of(planes, "yuv420p10le", curve)) for curve in CURVES]
    frames.append(frames[0].in_8_bits())
    with Pipeline(backend="compute", outputs=[], pictures=["bgr"]) as pipeline:
        pictures = [each.rendered for each in pipeline.stream(frames)]
        expected = [each.rendered for each in pipeline.stream([frame.in_8_bits() for frame in frames])]
    assert (
        difference(np.array(pictures), np.array(expected)).max() <= 3
    )  # one level of chroma, and one of luma
    assert not np.array_equal(*pictures[:2])


def test_an_hdr_frame_gives_a_tracker_and_a_thumbnail_its_standard_colours(clip, tmp_path, backend):
    frame = Converter("clip")(decoded(graded(clip, tmp_path / "hdr.mkv", options="-frames 1 -c:v ffv1"))[0])
    assert (
        difference(Thumbnail(frame).planes, Thumbnail(frame.in_8_bits()).planes).mean() < 1
    )  # A node has two levels.
    with Pipeline(backend=backend, outputs=[], pictures=["bgr"]) as pipeline, pipeline.tracker() as tracker:
        tracker.submit(frame)
        eventually(tracker.latest)
        assert difference(tracker.latest().rendered, frame.to_bgr()).max() <= 3


def test_two_streams_are_mapped_at_once(monkeypatch):
    both, look_up = threading.Barrier(2), ColourTable.__call__

    def meet_and_look_up(*arguments):
        both.wait(60)
        return look_up(*arguments)

    monkeypatch.setattr(ColourTable, "__call__", meet_and_look_up)
    frames = [frame_of([np.full((4, 4), level), 512, 512], "yuv420p10le", HLG) for level in (300, 600)]
    with ThreadPoolExecutor(2) as threads:
        dark, light = threads.map(lambda frame: Converter("a stream")(frame).to_bgr(), frames)
    assert dark.max() < light.min()


def test_the_table_is_built_once_for_all_sizes_and_later_runs(clip, tmp_path, monkeypatch):
    path = graded(clip, tmp_path / "hdr.mkv")
    smaller = graded(clip, tmp_path / "small.mkv", after="format=yuv420p10le,scale=48:32")
    tone_mapping._stored_table.cache_clear()
    first = read(path)
    monkeypatch.setattr(tone_mapping, "_mapped_lattice", lambda example: pytest.fail("It was built again."))
    with monkeypatch.context() as patch:
        patch.setenv("VULCAM_CACHE", str(tmp_path / "empty"))
        assert len(read(smaller)) == 10
    tone_mapping._stored_table.cache_clear()
    assert np.array_equal(read(path), first)
