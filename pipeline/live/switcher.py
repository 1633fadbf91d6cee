"""Changes a running pipeline. A new network is loaded into a second pipeline, which then takes over."""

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
    """`pipeline` is the one to use now. `model` and `settings` are what was last asked for.

    With no model, the catalogue's best follow the settings. A change that fails is logged and undone.
    """

    def __init__(self, model: Models, settings: Settings, warm_up: Callable[[Pipeline], None]) -> None:
        """`warm_up` runs a new pipeline once, so that all is compiled before it takes over."""
        self.model, self.settings = model, settings
        self.pipeline = Pipeline(model, **vars(settings))
        self._warm_up = warm_up
        self._running = (model, self._network())
        self._lock = threading.Lock()
        self._loader: threading.Thread | None = None

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the models that were last asked for."""
        return (self.model,) if isinstance(self.model, str) else tuple(self.model or ())

    @property
    def is_loading(self) -> bool:
        return self._loader is not None

    @property
    def running(self) -> tuple[Models, Settings]:
        """The model and the settings that are in force, and so are known to work together."""
        with self._lock:
            return self._running[0], self.pipeline.settings

    def change(self, **changes: Any) -> None:
        """Change `model` or any setting. An invalid value raises here; a failure to load is logged later."""
        with self._lock:
            before = self.model, self.settings
            names_model = "model" in changes
            model = changes.pop("model", self.model)
            self.model, self.settings = model, self.settings.changed(**changes)
            if self.is_loading or self._network() != self._running[1]:
                # A blur should not wait for the new model, if the old one can give it. But what comes
                # along with a model is meant for that one, and must not stay if it fails to load.
                if not names_model:
                    with suppress(VulcamError):
                        self.pipeline.update(**_quick(changes))
                self._start_loading()
                return
            try:
                self.pipeline.update(**changes)
            except VulcamError:
                self.model, self.settings = before
                raise
            self._running = (self.model, self._network())

    def _network(self) -> tuple[object, ...]:
        return self.names, *(getattr(self.settings, name) for name in _SLOW)

    def _start_loading(self) -> None:
        if not self._loader:
            self._loader = threading.Thread(target=self._load, name="vulcam-loader", daemon=True)
            self._loader.start()

    def _load(self) -> None:
        """The loader thread. It builds pipelines until one matches the latest request, or that fails."""
        while self._loader is threading.current_thread():
            with self._lock:
                name, settings, network = self.names, self.settings, self._network()
            try:
                self._try_to_switch(Pipeline(name, **vars(settings)), network)
            except Exception as error:
                with self._lock:
                    if network == self._network():
                        logger.error("%s", error, exc_info=not isinstance(error, VulcamError))
                        self.model, self.settings = self._running[0], self.pipeline.settings
                        self._loader = None

    def _try_to_switch(self, pipeline: Pipeline, network: tuple[object, ...]) -> None:
        try:
            self._warm_up(pipeline)
            with self._lock:
                if network == self._network():
                    pipeline.update(**_quick(vars(self.settings)))
                    self.pipeline, self._running, self._loader = pipeline, (self.model, network), None
        finally:
            if pipeline is not self.pipeline:
                pipeline.close()


def _quick(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in _SLOW}
