"""The panel's menus. Each returns what the user chose, to be done once the panel is drawn."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import PurePath

from imgui_bundle import imgui

from vulcam.app.live.backgrounds import background_file
from vulcam.app.live.controls import Action, Controls
from vulcam.app.live.models import AUTOMATIC, ModelChooser
from vulcam.app.live.theme import ACCENT, FAINT, PANEL_WIDTH, field, label, printable, tail
from vulcam.models.catalogue import ADVICE, CATALOGUE

_FLAGS = imgui.ComboFlags_.height_largest | imgui.ComboFlags_.no_arrow_button
_FILE_ROWS = 9  # that show without scrolling
_LONGEST_PATH = 40  # characters


def plain_menu(name: str, current: str, choices: Mapping[str, Action]) -> list[Action]:
    with _menu(name, current) as is_open:
        return [action for text, action in choices.items() if is_open and _entry(text, text == current)]


def camera_menu(controls: Controls) -> list[Action]:
    with _menu("Camera", PurePath(controls.session.source.name).name) as is_open:
        if not is_open:
            return []
        if imgui.is_window_appearing():
            controls.find_cameras()
        if not controls.cameras:
            label("No camera was found.", FAINT)
        # Two cameras of one make have one name, so the number is shown too.
        return [
            partial(controls.choose_camera, camera)
            for camera in controls.cameras
            if _entry(f"{camera.number}  {camera.name}", camera == controls.camera)
        ]


def model_menu(models: ModelChooser) -> list[Action]:
    """A submenu for each job. Models that would be downloaded are faint."""
    with _menu("Model", PurePath(models.current).name) as is_open:
        if not is_open:
            return []
        if imgui.is_window_appearing():
            models.downloaded = set(filter(models.is_downloaded, models.names))
        chosen = [AUTOMATIC] * _entry(
            AUTOMATIC, models.current == AUTOMATIC, "The usual model for each effect."
        )
        imgui.separator()
        for job in models.jobs:
            if imgui.begin_menu(job):
                chosen += _models_of(job, models)
                imgui.end_menu()
        return [partial(models.choose, name) for name in chosen]


def background_menu(controls: Controls) -> list[Action]:
    """The pictures and videos of one folder. It stays open while the user goes from folder to folder."""
    folder, file = controls.backgrounds, background_file(controls.settings.background)
    actions: list[Action] = []
    with _menu("Background", file.name if file else "Choose or drop a file") as is_open:
        if not is_open:
            return []
        if imgui.is_window_appearing():
            actions.append(folder.refresh)
        label(tail(str(folder.path), _LONGEST_PATH), FAINT, 13)
        imgui.begin_child(
            str(hash(folder.path)), (PANEL_WIDTH, _FILE_ROWS * imgui.get_text_line_height_with_spacing())
        )
        clipper = imgui.ListClipper()  # A folder may hold thousands of photos.
        clipper.begin(len(folder.entries))
        while clipper.step():
            for text, path in folder.entries[clipper.display_start : clipper.display_end]:
                if _entry(text, path == file):
                    actions.append(partial(controls.choose_background, path))
                    if not text.endswith("/"):
                        imgui.close_current_popup()
        imgui.end_child()
    return actions


def _models_of(job: str, models: ModelChooser) -> list[str]:
    """Draw a job's models, each with its purpose, and return the one that is clicked."""
    names, chosen = models.jobs[job], []
    column = max(imgui.calc_text_size(name).x for name in names) + 2 * imgui.get_style().window_padding.x
    for name in names:
        is_downloaded = name in models.downloaded
        entry = CATALOGUE.get(name)
        details = f"Gives {entry.gives}. {entry.licence}. " if entry else ""
        details += "" if is_downloaded else "It will be downloaded."
        chosen += [name] * _entry(
            PurePath(name).name, name == models.current, details, is_faint=not is_downloaded
        )
        if entry:
            imgui.same_line(column)
            label(entry.purpose, FAINT)
    if job in ADVICE:
        imgui.separator()
        imgui.push_text_wrap_pos(column + PANEL_WIDTH - 60)
        label(ADVICE[job], size=14)
        imgui.pop_text_wrap_pos()
    return chosen


@contextmanager
def _menu(name: str, current: str) -> Iterator[bool]:
    """Gives whether the menu is open, in which case the block draws its entries. Esc closes it."""
    shown = printable(current).replace("##", "# #")  # imgui hides what follows ##.
    is_open = imgui.begin_combo(field(name), shown, _FLAGS)
    try:
        yield is_open
    finally:
        if is_open:
            if imgui.is_key_pressed(imgui.Key.escape):
                imgui.close_current_popup()
            imgui.end_combo()


def _entry(text: str, is_current: bool, tooltip: str = "", *, is_faint: bool = False) -> bool:
    """A row of a menu, and whether it is clicked. Its text may be a file's name, and is shown as it is."""
    left = imgui.get_cursor_pos_x()
    is_clicked = imgui.selectable(f"##{hash(text)}", is_current)[0]
    if tooltip and imgui.begin_item_tooltip():
        label(tooltip)
        imgui.end_tooltip()
    imgui.same_line()
    imgui.set_cursor_pos_x(left)
    label(text, ACCENT if is_current else FAINT if is_faint else None)
    return is_clicked
