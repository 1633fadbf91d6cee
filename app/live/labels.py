"""What the window draws over pictures: ids, sources' names, and labels that a flipped view has reversed."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from imgui_bundle import imgui

from vulcam.app.live.theme import ALARM, WHITE, opaque, printable
from vulcam.pipeline.effects.draw_list import DrawList
from vulcam.pipeline.effects.overlays import draw_overlays
from vulcam.pipeline.effects.palette import packed_colour
from vulcam.pipeline.live.grid import Cell, Viewport
from vulcam.pipeline.resolved import ResolvedSettings
from vulcam.pipeline.result import DetectedObject, Pose, Result
from vulcam.pipeline.sources.live import LiveSource

_ID_HEIGHT, _ID_GAP, _DIGIT_WIDTH = 22, 10, 11  # in the window's pixels
_TEXT_SHARE = 0.85  # of a tag's height, and at most of its width
_BLACK = 0xFF000000
_NAME_BACKING = 0xC0000000  # black, a little see-through


class Tag(NamedTuple):
    """Black text on a coloured rectangle, in the window's pixels."""

    text: str
    left: float
    top: float
    width: float
    height: float
    colour: int  # 0xRRGGBB


def tags_for(
    result: Result, resolved: ResolvedSettings, cell: Cell, *, flipped: bool, shows_ids: bool
) -> list[Tag]:
    size = result.width, result.height
    place = Viewport.of(size, cell, flipped)
    tags, drawn = [], resolved.drawn
    if flipped:  # Each tag covers its own mirror image.
        draw = DrawList(size, resolved.settings, result.counts)
        draw_overlays(draw, vars(result) | {**result.private}, drawn)
        for label in draw.labels:
            height, width = label.ink.shape
            area = *place.to_window(label.left + width, label.top), width * place.scale, height * place.scale
            tags.append(Tag(label.text, *area, label.colour))
    if shows_ids and "poses" not in drawn.get("boxes", ()):  # A pose's box has its id already.
        tags += [_id_tag(pose, place) for pose in reversed(result.with_private().poses)]
    return tags


def draw_everyone(result: Result, place: Viewport) -> None:
    """Outline those who are not kept, since an effect may hide them and yet the user must click on one."""
    canvas = imgui.get_background_draw_list()
    for person in result.everyone or ():
        x0, y0, x1, y1 = person.box.tolist()
        (left, top), (right, bottom) = place.to_window(x0, y0), place.to_window(x1, y1)
        tag = _id_tag(person, place)
        corners = (min(left, right), top), (max(left, right), bottom)
        canvas.add_rect(*corners, opaque(tag.colour), 6, thickness=2)
        draw_tags([tag])


def draw_names(sources: Mapping[str, LiveSource], cells: Sequence[Cell]) -> None:
    """At the foot of each cell of the grid, with the reason if its picture stands still."""
    canvas = imgui.get_background_draw_list()
    for (name, source), cell in zip(sources.items(), cells, strict=True):
        text = printable(f"{name} ({source.state})" if source.state else name)
        size = imgui.calc_text_size(text)
        right, bottom = cell.left + cell.size[0], cell.top + cell.size[1]
        # Of a name that is too long, the end tells most.
        x, y = min((cell.left + right - size.x) / 2, right - size.x - 6), bottom - size.y - 6
        canvas.push_clip_rect((cell.left, cell.top), (right, bottom))
        canvas.add_rect_filled((x - 6, y - 2), (x + size.x + 6, y + size.y + 2), _NAME_BACKING, 4)
        canvas.add_text((x, y), imgui.get_color_u32(imgui.ImVec4(*ALARM if source.state else WHITE)), text)
        canvas.pop_clip_rect()


def _id_tag(person: Pose | DetectedObject, place: Viewport) -> Tag:
    (left, top, extent), (x0, y0, x1, _) = place.shown, person.box.tolist()
    width = _DIGIT_WIDTH * (len(str(person.id)) + 1)
    middle, head = place.to_window((x0 + x1) / 2, y0)
    x, y = max(min(middle - width / 2, left + extent[0] - width), left), max(head - _ID_HEIGHT - _ID_GAP, top)
    return Tag(str(person.id), x, y, width, _ID_HEIGHT, packed_colour(person.id))


def paint(draw: DrawList, cell: Cell) -> None:
    """Lines, dots and labels that count from the corner of `cell`, and stay inside it."""
    canvas, (left, top, (width, height)) = imgui.get_background_draw_list(), cell
    canvas.push_clip_rect((left, top), (left + width, top + height))
    for x0, y0, x1, y1, radius, colour in draw.strokes().tolist():
        start, end = (left + x0 + 0.5, top + y0 + 0.5), (left + x1 + 0.5, top + y1 + 0.5)
        ink = opaque(int(colour))
        if start == end:
            canvas.add_circle_filled(start, radius, ink)
        else:
            canvas.add_line(start, end, ink, 2 * radius)
    for label in draw.labels:
        area = left + label.left, top + label.top, label.ink.shape[1], label.ink.shape[0]
        draw_tags([Tag(label.text, *area, label.colour)])
    canvas.pop_clip_rect()


def draw_tags(tags: list[Tag]) -> None:
    canvas = imgui.get_background_draw_list()
    for text, left, top, width, height, colour in tags:
        text = printable(text)
        usual = imgui.calc_text_size(text)
        scale = _TEXT_SHARE * min(height / usual.y, width / usual.x)
        corners = (left - 1, top - 1), (left + width + 1, top + height + 1)
        canvas.add_rect_filled(*corners, opaque(colour), 2)
        start = (left + (width - usual.x * scale) / 2, top + (height - usual.y * scale) / 2)
        canvas.add_text(imgui.get_font(), max(imgui.get_font_size() * scale, 1), start, _BLACK, text)
