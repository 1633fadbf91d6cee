"""What the user can do to a running session, whether by key or through the panel."""

import logging
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vulcam.app.live.backgrounds import BackgroundFolder, background_file
from vulcam.app.live.models import ModelChooser
from vulcam.app.settings_file import PIPELINE_KEYS, write_settings
from vulcam.errors import UsageError
from vulcam.pipeline.effect_table import BACKDROPS, backdrop_among
from vulcam.pipeline.effects.background import Background
from vulcam.pipeline.live.outputs import LiveOutput, free_name
from vulcam.pipeline.live.picker import Point
from vulcam.pipeline.live.session import Session
from vulcam.pipeline.settings import Settings, Size
from vulcam.pipeline.sources.camera import Camera, CameraInfo, list_cameras

logger = logging.getLogger(__name__)

OFFERED_SIZES = (257, 385, 513, 641, 769, 1025)
THRESHOLD_RANGE = 0.05, 0.95
_FIRST_BUDGET_MS = 4.0


Action = Callable[[], None]


@dataclass
class Controls:
    session: Session
    recording_path: Path | None = None
    recording: LiveOutput | None = None
    config_path: Path | None = None
    #: Options that are saved as they were given, since the panel does not change them.
    other_options: dict[str, Any] = field(default_factory=dict)
    fullscreen: bool = False
    #: The name or path of the camera that `--virtual-camera` feeds.
    virtual_camera: str | None = None
    wants_to_quit: bool = False

    def __post_init__(self) -> None:
        self.shows_panel = self.shows_figures = self.shows_ids = not self.fullscreen
        self.reset_view()
        self.recording_since = time.monotonic()
        # What Replace goes back to.
        self._background = self.settings.background
        self._had_file = bool(background_file(self._background))
        self.models = ModelChooser(self.session.switcher)
        self.backgrounds = BackgroundFolder(self._background)
        #: What the menu of cameras held when it was last opened.
        self.cameras: list[CameraInfo] = []

    @property
    def settings(self) -> Settings:
        return self.session.switcher.settings

    @property
    def camera(self) -> CameraInfo | None:
        source = self.session.source
        return source.info if isinstance(source, Camera) else None

    @property
    def size(self) -> tuple[Size, bool]:
        """Of the network that sees the whole frame, and whether it can be changed."""
        full_passes = self.session.switcher.pipeline._resolved.full_passes
        if full_passes and full_passes[0].family.fixed_size:
            return full_passes[0].family.fixed_size, False
        return self.settings.size or (full_passes[0].size if full_passes else OFFERED_SIZES[2]), True

    @property
    def min_score(self) -> float:
        resolved = self.session.switcher.pipeline._resolved
        usual = resolved.min_score(resolved.kinds[0]) if resolved.kinds else 0.5
        return usual if self.settings.min_score is None else self.settings.min_score

    @property
    def feather(self) -> float:
        usual = self.session.switcher.pipeline._resolved.blur_style.feather
        return usual if self.settings.feather is None else self.settings.feather

    @property
    def hiding(self) -> str | None:
        return backdrop_among(self.settings.effects)

    @property
    def is_recording(self) -> bool:
        return self.recording in self.session.outputs.active

    def change(self, **changes: Any) -> None:
        self.session.switcher.change(**changes)

    def reset_view(self) -> None:
        """People expect a camera to act as a mirror. `--mirror` has flipped the picture already."""
        self.flips_view = self.camera is not None and not self.settings.mirror

    def find_cameras(self) -> None:
        """All but Vulcam's own output, which would only feed itself."""
        self.cameras = [each for each in list_cameras() if self.virtual_camera not in (each.name, each.path)]

    def choose_camera(self, camera: CameraInfo) -> None:
        """The present source goes on until the camera gives a picture, and stays if it gives none."""
        self.session.cancel_source_change()
        if camera != self.camera:
            size, rate = map(self.other_options.get, ("camera_size", "camera_rate"))
            self.session.change_source(Camera(camera.number, size, rate, wait=False))

    def choose_background(self, path: Path) -> None:
        """A picture or a video replaces the room. A folder becomes the one that the panel's menu lists."""
        if os.path.isdir(path):  # noqa: PTH112 (Path raises for overlong names)
            self.backgrounds.open(path)
            return
        Background(str(path))  # While a model is loading, a bad file would otherwise undo that change too.
        self.hide_room("replace", str(path))
        self.backgrounds.path = path.parent

    def drop(self, paths: list[str]) -> None:
        if len(paths) != 1:
            raise UsageError("Drop one picture or video to make it the background, or one folder of them.")
        self.choose_background(path := Path(paths[0]).absolute())
        if self.backgrounds.path == path:
            logger.info("Under Replace, the Background menu now lists %s", path)

    def click(self, point: Point) -> None:
        if len(self.session.sources) > 1:  # `person` is one id for all, and each source counts its own.
            raise UsageError("A click keeps one person only where there is one source.")
        self.session.picker.click(point)

    def step_size(self, step: int) -> None:
        size, _ = self.size
        side = size if isinstance(size, int) else max(size)
        if beyond := [other for other in OFFERED_SIZES[::step] if (other - side) * step > 0]:
            self.change(size=beyond[0])

    def step_min_score(self, step: int) -> None:
        self.change(min_score=_stepped(self.min_score, step))

    def step_mask_threshold(self, step: int) -> None:
        self.change(mask_threshold=_stepped(self.settings.mask_threshold, step))

    def toggle_effect(self, effect: str) -> None:
        """An effect that hides the room is never turned off here. Only `hide_room(None)` shows the room."""
        if effect in BACKDROPS:
            self.hide_room(effect)
        else:
            self.change(effect=set(self.settings.effect) ^ {effect})

    def press_effect_key(self, effect: str) -> None:
        """As `toggle_effect`, but a key that is pressed once too often uncovers no face."""
        if effect != "anonymise" or effect not in self.settings.effect:
            self.toggle_effect(effect)

    def show_faces(self) -> None:
        self.change(effect=set(self.settings.effect) - {"anonymise"})

    def hide_room(self, effect: str | None, background: str | None = None) -> None:
        if self._had_file and not background_file(self._background):  # It must not bar the way to Replace.
            self._background = None
        background = background or self._background
        overlays = [overlay for overlay in self.settings.effect if overlay not in BACKDROPS]
        self.change(
            effect=[*overlays, effect] if effect else overlays,
            background=background if effect == "replace" else None,
        )
        self._background, self._had_file = background, bool(background_file(background))

    def toggle(self, name: str) -> None:
        setattr(self, name, not getattr(self, name))

    def toggle_pause(self) -> None:
        self.session.paused = not self.session.paused

    def toggle_smoothing(self) -> None:
        self.change(smooth=not self.settings.smooth)

    def toggle_slicing(self) -> None:
        self.session.budget_ms = None if self.session.budget_ms else _FIRST_BUDGET_MS

    def toggle_recording(self) -> None:
        outputs, transparent = self.session.outputs, self.hiding == "transparent"
        if self.recording and self.is_recording:
            outputs.stop(self.recording)
        else:
            path = self.recording_path or self._dated(".webm" if transparent else ".mp4")
            self.recording = outputs.record(
                free_name(path), self.session.source.rate, transparent=transparent
            )
            self.recording_since = time.monotonic()

    def quit(self) -> None:
        self.wants_to_quit = True

    def snapshot(self) -> None:
        self.session.outputs.snapshot(free_name(self._dated(".png")))

    def save_settings(self) -> None:
        self.config_path = self.config_path or free_name(Path("vulcam.toml"))
        usual = Settings(card=())
        # In another run, these ids would be other people's.
        values = {
            key: getattr(self.settings, key) for key in PIPELINE_KEYS if key not in ("person", "uncover")
        }
        if callable(values["decoder"]):  # A settings file never names code.
            del values["decoder"]
        write_settings(
            self.config_path,
            {
                "model": self.session.switcher.model or None,
                **{key: None if value == getattr(usual, key) else value for key, value in values.items()},
                "effect": self.settings.effect,  # No effect at all is a choice too.
                "budget_ms": self.session.budget_ms,
                "fullscreen": self.fullscreen or None,
                **self.other_options,
            },
        )
        logger.info("Saved the settings. Use them with --config %s", self.config_path)

    def _dated(self, suffix: str) -> Path:
        folder = self.recording_path.parent if self.recording_path else Path()
        return folder / time.strftime(f"vulcam-%Y%m%d-%H%M%S{suffix}")


def _stepped(threshold: float, step: int) -> float:
    low, high = THRESHOLD_RANGE
    return round(min(max(threshold + 0.05 * step, low), high), 2)
