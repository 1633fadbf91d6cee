"""Warnings that a limit, such as `max_poses`, has left things out of a result."""

import logging

from vulcam.pipeline.settings import MOST_OBJECTS, MOST_POSES, Settings

logger = logging.getLogger(__name__)


class LimitWarnings:
    """Logs each warning once. A pipeline shares one with its variants and streams."""

    def __init__(self) -> None:
        self._logged: set[str] = set()

    def warn(self, message: str) -> None:
        if message not in self._logged:
            self._logged.add(message)
            logger.warning("%s", message)

    def too_many(self, kind: str, settings: Settings) -> None:
        """A frame holds more things of this kind than the settings allow. `single` asks for just that."""
        name, highest = ("max_objects", MOST_OBJECTS) if kind == "objects" else ("max_poses", MOST_POSES)
        if kind == "objects" or not settings.single:
            value, option = getattr(settings, name), name.replace("_", "-")
            advice = f"Raise it (--{option}), up to {highest}." if value < highest else "That is its highest."
            self.warn(f"Some {kind} are left out, since {name} is {value}. {advice}")
