"""Turns what FFmpeg decodes into Frames: common 8-bit YUV untouched, and everything else converted."""

import io
import struct
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, ColorTrc

from vulcam.errors import SourceError
from vulcam.pipeline.frame import Format, Frame, Matrix, Orientation, Pixels, check_size
from vulcam.pipeline.sources.ffmpeg import (
    MATRICES_BT601,
    MATRIX_BT709,
    MATRIX_BT2020,
    MATRIX_UNSPECIFIED,
    SCALING,
    WITHOUT_PROFILE,
    Filters,
    view_of,
)

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

    from vulcam.pipeline.sources.tone_mapping import ToneMapper

_UPLOADABLE: dict[str, Format] = {"yuv420p": "i420", "yuvj420p": "i420", "nv12": "nv12"}
_HIGH_DYNAMIC_RANGE = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
_WIDE_GAMUT = (ColorPrimaries.BT2020, ColorPrimaries.SMPTE431, ColorPrimaries.SMPTE432)
# Unlike the usual curves, these are too far from sRGB's to be shown as they are.
_UNUSUAL_CURVES = (ColorTrc.LINEAR, ColorTrc.SMPTE428)
_DOT_WITH_PROFILE = ["sidedata=mode=select:type=ICC_PROFILE", "scale=2:2:flags=neighbor", "format=rgb24"]


class Converter:
    """Converts the frames of one stream, whose size, format and tags may change at any frame."""

    def __init__(self, name: object, pixel_aspect: Fraction | None = None) -> None:
        self._name = name
        self._pixel_aspect = pixel_aspect or 1
        self._filters = Filters(self._plan)
        self._rotation: int | None = None
        self._orientation = Orientation()
        self._profile: ImageCmsTransform | None = None  # from the stream's ICC profile to sRGB
        self._tone_mapper: ToneMapper | None = None
        #: Why the colours may be wrong, in words that follow the stream's name.
        self.flaw: str | None = None

    def __call__(self, decoded: av.VideoFrame, **details: Any) -> Frame:
        """`details` are the frame's index, timestamp and duration."""
        try:
            if self._rotation is None and not needs_conversion(decoded.color_primaries, decoded.color_trc):
                self._read_profile(decoded)
            picture = self._filters(decoded)
            if decoded.rotation != self._rotation:  # This is cheap to ask, but tells nothing of a reflection.
                self._rotation, self._orientation = decoded.rotation, _orientation(decoded)
            if decoded.color_trc in _HIGH_DYNAMIC_RANGE:
                return self._tone_mapped(picture, orientation=self._orientation, **details)
        except av.FFmpegError:
            raise SourceError(
                f"The colours of {self._name} cannot be converted. Export it as H.264."
            ) from None
        if picture.format.name not in _UPLOADABLE:
            return Frame((self._bgr(picture),), orientation=self._orientation, **details)
        layout = _UPLOADABLE[picture.format.name]
        luma, *chroma = picture.planes
        channels = (2,) if layout == "nv12" else ()
        return Frame(
            (view_of(luma, np.uint8), *(view_of(plane, np.uint8, *channels) for plane in chroma)),
            layout,
            orientation=self._orientation,
            matrix=_matrix(picture),
            full_range=picture.color_range == ColorRange.JPEG or picture.format.name == "yuvj420p",
            **details,
        )

    def _bgr(self, picture: av.VideoFrame) -> Pixels:
        pixels = np.asarray(picture.to_ndarray(), np.uint8)
        if picture.format.name == "bgr24":
            return pixels
        from PIL import Image  # Most videos never need Pillow.

        from vulcam.pipeline.sources.srgb import as_shown

        is_grey = self._profile and self._profile.input_mode == "L"
        image = Image.fromarray(pixels)
        return as_shown(image.convert("LA") if is_grey else image, self._profile)

    def _read_profile(self, frame: av.VideoFrame) -> None:
        """Read the ICC profile from a tiny PNG of the frame. As side data, it may crash PyAV."""
        try:
            dot = Filters(lambda frame: _DOT_WITH_PROFILE)(frame)
        except av.BlockingIOError:  # The frame has no profile.
            return
        from PIL import Image, ImageCms

        from vulcam.pipeline.sources.srgb import DAMAGED_PROFILE, transform_for

        encoder = av.CodecContext.create("png", "w")
        encoder.width, encoder.height, encoder.pix_fmt = dot.width, dot.height, dot.format.name
        png = io.BytesIO(b"".join(map(bytes, encoder.encode(dot) + encoder.encode(None))))
        profile = Image.open(png, formats=["PNG"]).info.get("icc_profile")
        try:
            self._profile = transform_for(profile) if profile else None
        except ImageCms.PyCMSError:
            self.flaw = DAMAGED_PROFILE

    def _tone_mapped(self, picture: av.VideoFrame, **details: Any) -> Frame:
        from vulcam.pipeline.sources.tone_mapping import ToneMapper  # OpenCV is slow to load.

        self._tone_mapper = self._tone_mapper or ToneMapper()
        return self._tone_mapper(picture, **details)

    def _plan(self, frame: av.VideoFrame) -> list[str]:
        width = max(1, round(frame.width * self._pixel_aspect))
        check_size(self._name, width, frame.height)
        if frame.color_trc in _HIGH_DYNAMIC_RANGE:
            return _plan_for_tone_mapper(frame, width)
        usual_matrix = frame.colorspace in (MATRIX_BT709, MATRIX_UNSPECIFIED, *MATRICES_BT601)
        is_usable = frame.format.name == "bgr24" or (frame.format.name in _UPLOADABLE and usual_matrix)
        to_srgb = needs_conversion(frame.color_primaries, frame.color_trc)
        if is_usable and width == frame.width and not to_srgb and not self._profile:
            return []
        scale = _scale(frame, width) + (_srgb_options(frame) if to_srgb else "")
        if frame.format.has_palette or any(component.is_alpha for component in frame.format.components):
            return [scale, "format=rgba"]
        if self._profile:
            return [scale, "format=rgb24"]
        if frame.format.chroma_height(2) == 2:  # 4:2:0 would lose its colour detail.
            return [scale, "format=bgr24"]
        return [f"{scale}:out_color_matrix=bt709:out_range=tv", "format=yuv420p"]


def needs_conversion(primaries: int, transfer: int) -> bool:
    """Whether pixels with these tags, numbered as in H.273, would look wrong if they were shown as sRGB."""
    return primaries in _WIDE_GAMUT or transfer in (*_HIGH_DYNAMIC_RANGE, *_UNUSUAL_CURVES)


def _srgb_options(frame: av.VideoFrame) -> str:
    """Options that make `scale` convert to sRGB. Only an unusual transfer curve is changed."""
    if frame.color_trc == ColorTrc.UNSPECIFIED and frame.color_primaries == ColorPrimaries.SMPTE432:
        return ":out_primaries=bt709:in_transfer=iec61966-2-1:out_transfer=iec61966-2-1"  # Display P3's curve
    return ":out_primaries=bt709" + (
        ":out_transfer=iec61966-2-1" if frame.color_trc in _UNUSUAL_CURVES else ""
    )


def _scale(frame: av.VideoFrame, width: int) -> str:
    scale = f"scale={width}:{frame.height}:{SCALING}"
    if frame.colorspace == MATRIX_UNSPECIFIED:
        scale += f":in_color_matrix={_matrix(frame)}"
    return scale


def _plan_for_tone_mapper(frame: av.VideoFrame, width: int) -> list[str]:
    """To square pixels, and from any YUV to 10-bit BT.2020, which is what a phone records."""
    if frame.format.is_rgb:
        return [_scale(frame, width)] * (width != frame.width)
    chroma = frame.format.chroma_width(2), frame.format.chroma_height(2)
    layout = {(2, 2): "yuv444p10le", (1, 2): "yuv422p10le"}.get(chroma, "yuv420p10le")
    if (frame.format.name, frame.colorspace, frame.width) == (layout, MATRIX_BT2020, width):
        return []
    return [f"{_scale(frame, width)}:out_color_matrix=bt2020", f"format={layout}"]


def _matrix(frame: av.VideoFrame) -> Matrix:
    if frame.colorspace == MATRIX_UNSPECIFIED:  # As players do: high definition means BT.709.
        return "bt709" if frame.width >= 1280 or frame.height > 576 else "bt601"
    return "bt601" if frame.colorspace in MATRICES_BT601 else "bt709"


def _orientation(frame: av.VideoFrame) -> Orientation:
    """Read the display matrix, which shows the stored point (x, y) at (a x + c y, b x + d y)."""
    plain = Filters(lambda frame: [WITHOUT_PROFILE])(frame)
    matrix = plain.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return Orientation()
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
    reflected = a * d < b * c
    if reflected:
        a = -a  # The reflection comes last; without it, (a, b) is where the turn takes the x axis.
    return Orientation(round(np.arctan2(b, a) / (np.pi / 2)) % 4, reflected)
