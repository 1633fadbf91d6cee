"""Changes a running pipeline. A new network is loaded into a second pipeline, which then takes over."""

import atexit
import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from vulcam.errors import VulcamError
from vulcam.pipeline.pipeline import Pipeline
from vulcam.pipeline.settings import SETTINGS, Settings

logger = logging.getLogger(__name__)

# Changing any of these loads or compiles a network.
_SLOW = tuple(name for name, each in SETTINGS.items() if each.changes in ("networks", "pipeline"))

Models = str | Sequence[str] | None


class Switcher:
    """`pipeline` is the one to use now. `model` (its names) and `settings` are what was last asked for.

    With no model, the catalogue's best follow the settings. A change that fails is logged and undone.
    """

    def __init__(self, model: Models, settings: Settings, warm_up: Callable[[Pipeline], None]) -> None:
        """`warm_up` runs a new pipeline once, so that all is compiled before it takes over."""
        self.model, self.settings = _names(model), settings
        self.pipeline = Pipeline(model, **vars(settings))
        self._warm_up = warm_up
        self._running_model = self.model
        self._lock = threading.Lock()
        self._loader: threading.Thread | None = None

    @property
    def is_loading(self) -> bool:
        return self._loader is not None

    @property
    def running(self) -> tuple[Models, Settings]:
        """The model and the settings that are in force, and so are known to work together."""
        with self._lock:
            return self._running_model, self.pipeline.settings

    def change(self, **changes: Any) -> None:
        """Change `model` or any setting. An invalid value raises here; a failure to load is logged later."""
        with self._lock:
            names_model = "model" in changes
            model = _names(changes.pop("model", self.model))
            settings = self.settings.changed(**changes)
            if not self._loader and _network(model, settings) == _network(self.model, self.settings):
                self.pipeline.update(**changes)
            else:
                # A blur should not wait for the new model, if the old one can give it. But what comes
                # along with a model is meant for that one, and must not stay if it fails to load.
                if not names_model:
                    with suppress(VulcamError):
                        self.pipeline.update(**_quick(changes))
                if not self._loader:
                    self._loader = threading.Thread(target=self._load, name="vulcam-loader", daemon=True)
                    self._loader.start()
                    atexit.register(self._loader.join)  # Cut off in native code, it would abort the process.
            self.model, self.settings = model, settings

    def _load(self) -> None:
        """The loader thread. It builds pipelines until one matches the latest request, or that fails."""
        while self._loader is threading.current_thread():
            with self._lock:
                model, settings = self.model, self.settings
            network = _network(model, settings)
            try:
                self._try_to_switch(Pipeline(model, **vars(settings)), network)
            except Exception as error:
                with self._lock:
                    if network == _network(self.model, self.settings):
                        logger.error("%s", error, exc_info=not isinstance(error, VulcamError))
                        self.model, self.settings = self._running_model, self.pipeline.settings
                        self._loader = None

    def _try_to_switch(self, pipeline: Pipeline, network: tuple[object, ...]) -> None:
        try:
            self._warm_up(pipeline)
            with self._lock:
                if network == _network(self.model, self.settings):
                    pipeline.update(**_quick(vars(self.settings)))
                    self.pipeline, self._running_model, self._loader = pipeline, self.model, None
        finally:
            if pipeline is not self.pipeline:
                pipeline.close()


def _names(model: Models) -> tuple[str, ...]:
    return (model,) if isinstance(model, str) else tuple(model or ())


def _network(model: tuple[str, ...], settings: Settings) -> tuple[object, ...]:
    return model, *(getattr(settings, name) for name in _SLOW)


def _quick(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in _SLOW}
