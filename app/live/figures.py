"""The heads-up display: how fast things run, what state they are in, and the latest messages."""

import logging
import time
from collections import deque

from imgui_bundle import imgui

from vulcam.app.live.controls import Controls
from vulcam.app.live.theme import ACCENT, ALARM, FAINT, Colour, card, label, tail
from vulcam.pipeline.live.meter import Meter
from vulcam.pipeline.live.session import Session

_COLUMN = 68
_LONGEST_LINE = 56  # characters
_MESSAGE_SECONDS = 5


class RecentMessages(logging.Handler):
    """Whoever watches the window is not watching the terminal."""

    def __init__(self) -> None:
        super().__init__(logging.INFO)
        self._records: deque[logging.LogRecord] = deque(maxlen=3)

    def emit(self, record: logging.LogRecord) -> None:
        self._records.append(record)

    def recent(self) -> list[logging.LogRecord]:
        return [record for record in self._records.copy() if time.time() - record.created < _MESSAGE_SECONDS]


def draw_figures(session: Session, shown: Meter) -> None:
    """`shown` holds the pictures that reached the window, each with the seconds since its frame arrived."""
    choice = session.switcher.pipeline.choice
    figures = {
        "display": (f"{shown.rate:.0f}", "fps"),
        "inference": (f"{session.inferences.rate:.0f}", "fps"),
        "latency": (f"{shown.mean * 1000:.0f}", "ms"),
        "result age": (f"{session.latest.age * 1000 if session.latest else 0:.0f}", "ms"),
        "dropped": (f"{session.dropped}", ""),
    }
    with card("figures", 0, 0):
        left = imgui.get_cursor_pos_x()
        for column, (name, (value, unit)) in enumerate(figures.items()):
            if column:
                imgui.same_line(left + column * _COLUMN)
            imgui.begin_group()
            label(name, FAINT, 13)
            label(f"{value} {unit}", size=18)
            imgui.end_group()
        imgui.separator()
        label(choice.backend, ACCENT, 13)
        imgui.same_line()
        label(choice.gpu.name if choice.gpu else "onnxruntime", FAINT, 13)
        source = str(session.source) if len(session.sources) == 1 else f"{len(session.sources)} sources"
        label(tail(source, _LONGEST_LINE), FAINT, 13)


def draw_status(controls: Controls, messages: RecentMessages) -> None:
    lines = _states(controls)
    for record in messages.recent():
        if record.getMessage() != controls.session.source.trouble:
            lines.append((record.getMessage(), ALARM if record.levelno >= logging.WARNING else None))
    if lines:
        with card("status", 0, 1):
            imgui.push_text_wrap_pos(max(imgui.get_io().display_size.x / 2, 200))
            for text, colour in lines:
                label(text, colour)
            imgui.pop_text_wrap_pos()


def _states(controls: Controls) -> list[tuple[str, Colour | None]]:
    session = controls.session
    minutes, seconds = divmod(int(time.monotonic() - controls.recording_since), 60)
    opening, person, is_away = session.next_source, controls.settings.person, session.picker.is_away
    is_presenting = controls.fullscreen and not controls.shows_panel
    way_out = "Click again to show everyone." if len(session.sources) == 1 else ""
    states = [
        (session.latest is None, "Starting", ACCENT),
        (
            session.switcher.is_loading,
            f"Loading {' and '.join(session.switcher.model) or 'the models'}",
            ACCENT,
        ),
        (opening, f"Opening {opening and opening.name}", ACCENT),
        (session.source.trouble, session.source.trouble, ALARM),
        (session.picker.is_searching, "Looking for someone there", ACCENT),
        (person and not is_away and not is_presenting, f"Only person {person}. {way_out}", ACCENT),
        (
            is_away and not is_presenting,
            f"Person {person} is out of view. Click on someone to keep them instead.",
            ALARM,
        ),
        (session.paused, "Paused", ACCENT),
        (controls.is_recording, f"Recording {minutes}:{seconds:02}", ALARM),
    ]
    return [(str(text), colour) for holds, text, colour in states if holds]
