"""Where results go: classes with the two methods of `sink.Sink`. `registry` lists those that write files."""

from typing import TYPE_CHECKING, Any

from vulcam.pipeline.sinks.registry import sink_class

if TYPE_CHECKING:
    from vulcam.pipeline.sinks.detached import DetachedSink
    from vulcam.pipeline.sinks.osc import OscSink
    from vulcam.pipeline.sinks.virtual_camera import VirtualCameraSink

__all__ = ["DetachedSink", "OscSink", "VirtualCameraSink"]

_MODULES = {"DetachedSink": "detached", "OscSink": "osc", "VirtualCameraSink": "virtual_camera"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return sink_class(f"{_MODULES[name]}.{name}")
