"""Text that the window puts over a picture: each person's id, and labels that a flipped view has reversed."""

from typing import NamedTuple

from imgui_bundle import imgui

from vulcam.app.live.grid import Cell
from vulcam.models.geometry import centred, fitted
from vulcam.pipeline.effects.draw_list import DrawList
from vulcam.pipeline.effects.overlays import draw_overlays
from vulcam.pipeline.effects.palette import colour_of
from vulcam.pipeline.resolved import ResolvedSettings
from vulcam.pipeline.result import Result

_ID_HEIGHT, _ID_GAP, _DIGIT_WIDTH = 22, 10, 11  # in the window's pixels
_TEXT_SHARE = 0.85  # of a tag's height, and at most of its width
_BLACK = 0xFF000000


class Tag(NamedTuple):
    """Black text on a coloured rectangle, in the window's pixels."""

    text: str
    left: float
    top: float
    width: float
    height: float
    colour: tuple[int, ...]  # B, G, R


def tags_for(
    result: Result, resolved: ResolvedSettings, cell: Cell, *, flipped: bool, shows_ids: bool
) -> list[Tag]:
    result, size = result.with_private(), (result.width, result.height)
    extent = fitted(size, cell.size)
    left, top = centred(extent, cell.size)
    left, top, scale = left + cell.left, top + cell.top, extent[0] / result.width

    def across(x: float) -> float:
        return left + (result.width - x if flipped else x) * scale

    tags, drawn = [], resolved.drawn
    if flipped:  # Each tag covers its own mirror image.
        draw_overlays(draw := DrawList(size, resolved.settings), vars(result), drawn)
        for label in draw.labels:
            height, width = label.ink.shape
            place = across(label.left + width), top + label.top * scale, width * scale, height * scale
            tags.append(Tag(label.text, *place, tuple(label.colour.to_bytes(3, "little"))))
    if shows_ids and "poses" not in drawn.get("boxes", ()):  # A pose's box has its id already.
        for pose in reversed(result.poses):
            x0, y0, x1, _ = pose.box.tolist()
            width = _DIGIT_WIDTH * (len(str(pose.id)) + 1)
            x = max(min(across((x0 + x1) / 2) - width / 2, left + extent[0] - width), left)
            y = max(top + y0 * scale - _ID_HEIGHT - _ID_GAP, top)
            tags.append(Tag(str(pose.id), x, y, width, _ID_HEIGHT, tuple(colour_of(pose.id).tolist())))
    return tags


def draw_tags(tags: list[Tag]) -> None:
    canvas = imgui.get_background_draw_list()
    for text, left, top, width, height, (blue, green, red) in tags:
        text = text.encode(errors="replace").decode()
        usual = imgui.calc_text_size(text)
        scale = _TEXT_SHARE * min(height / usual.y, width / usual.x)
        corners = (left - 1, top - 1), (left + width + 1, top + height + 1)
        canvas.add_rect_filled(*corners, imgui.IM_COL32(red, green, blue, 255), 2)
        start = (left + (width - usual.x * scale) / 2, top + (height - usual.y * scale) / 2)
        canvas.add_text(imgui.get_font(), max(imgui.get_font_size() * scale, 1), start, _BLACK, text)
