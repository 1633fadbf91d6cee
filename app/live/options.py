"""The options of `vulcam live` that are not `Settings`."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

from vulcam.errors import UsageError

_SAVED = ("camera_size", "camera_rate", "loop", "osc", "osc_format", "vmc", "virtual_camera")


@dataclass(frozen=True)
class LiveOptions:
    sources: tuple[str, ...]
    cameras: Path | None
    model: tuple[str, ...]
    camera_size: tuple[int, int] | None
    camera_rate: float | None
    loop: bool
    frames: int | None
    budget_ms: float | None
    no_window: bool
    fullscreen: bool
    output: Path | None
    json: Path | None
    animation: Path | None
    trc: Path | None
    osc: tuple[str, ...]
    osc_format: str
    vmc: tuple[str, ...]
    virtual_camera: bool
    overwrite: bool

    def __post_init__(self) -> None:
        if self.cameras and len(self.sources) < 2:
            raise UsageError("--cameras takes two or more sources, as in `vulcam live 0 1 --cameras FILE`.")
        for name in ("virtual_camera", "budget_ms", *(() if self.cameras else ("output", "animation"))):
            if len(self.sources) > 1 and getattr(self, name):
                raise UsageError(
                    f"--{name.replace('_', '-')} is for one source. Leave it out, or name only one."
                )

    @classmethod
    def take_from(cls, given: dict[str, Any]) -> Self:
        return cls(*(given.pop(field.name) for field in fields(cls)))

    def to_save(self) -> dict[str, Any]:
        """Those that a settings file keeps as they were given. One that is off is None."""
        return {name: getattr(self, name) or None for name in _SAVED}
