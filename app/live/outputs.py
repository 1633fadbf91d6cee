"""Opens the files, receivers and virtual camera that the options of `vulcam live` name."""

from functools import partial
from pathlib import Path

from vulcam.app.counting import CountPrinter
from vulcam.app.live.options import LiveOptions
from vulcam.app.supervisor import restarts
from vulcam.models.folders import card_beside
from vulcam.pipeline.avatar.animation import AnimationSink
from vulcam.pipeline.avatar.vmc import VmcSink
from vulcam.pipeline.live.outputs import LiveOutput, Outputs, free_name
from vulcam.pipeline.room.osc import TakeOscSink
from vulcam.pipeline.room.trc import TrcSink
from vulcam.pipeline.settings import Settings
from vulcam.pipeline.sinks.clashes import check_distinct, check_spares, folded
from vulcam.pipeline.sinks.file import partial_name
from vulcam.pipeline.sinks.osc import OscSink
from vulcam.pipeline.sinks.people_files import people_files_in
from vulcam.pipeline.sinks.table import is_stream
from vulcam.pipeline.sinks.table_formats import JsonLinesSink
from vulcam.pipeline.sinks.virtual_camera import VirtualCameraSink
from vulcam.pipeline.sources.live import LiveSource

# How many results may wait for an output.
_FILE_ROOM, _RECEIVER_ROOM = 10_000, 30  # The second is for each source.


def protect_inputs(options: LiveOptions, settings: Settings, config: Path | None) -> None:
    models = [Path(each) for each in (*options.model, settings.detector) if each]
    cards = [*map(card_beside, models), *(settings.card or ())]
    inputs = [*options.sources, *models, *cards, settings.background, config, options.cameras]
    outputs = [path for path in (options.output, options.json, options.animation, options.trc) if path]
    for path in filter(None, (options.animation, options.trc)):
        outputs += people_files_in(path.parent)[folded(path.name)]
    check_distinct(outputs)
    check_spares([*outputs, *map(partial_name, outputs)], filter(None, inputs))


def open_virtual_camera(outputs: Outputs, source: LiveSource) -> str:
    """Return its name among the cameras, or its path."""
    camera = VirtualCameraSink(source.size, source.rate)
    outputs.add("The virtual camera", camera, picture="bgr", room=2, may_hang=True)
    return camera.device


def open_outputs(
    outputs: Outputs, options: LiveOptions, settings: Settings, source: LiveSource
) -> LiveOutput | None:
    """Return the recording. After a crash, files get new names, and what was written before it stays."""

    def named(path: Path) -> Path:
        return free_name(path) if restarts() and not is_stream(path) else path

    count = 1 if options.cameras else max(len(options.sources), 1)
    room = _RECEIVER_ROOM * count
    for address in dict.fromkeys(options.osc):
        sink = (
            TakeOscSink(address)
            if options.cameras
            else OscSink(address, options.osc_format, names_source=count > 1)
        )
        outputs.add(f"OSC to {address}", sink, room=room)
    for text in settings.count:
        printer = CountPrinter(text, to_stderr=bool(options.json and is_stream(options.json)))
        outputs.add(f"The count of {text}", printer, room=_FILE_ROOM)
    for address in dict.fromkeys(options.vmc):
        outputs.add(f"VMC to {address}", VmcSink(address, several_sources=count > 1), room=room)
    for given, writer in ((options.animation, AnimationSink), (options.trc, TrcSink)):
        if given:
            path = named(given)
            outputs.add_file(path, partial(writer, path, overwrite=options.overwrite), room=_FILE_ROOM)
    if options.json:
        path = named(options.json)
        if is_stream(path):  # A slow reader wants recent poses, and a slow disk should get them all.
            outputs.add("The reader of --json", JsonLinesSink(path), room=room, may_hang=True)
        else:
            outputs.add_file(path, lambda: JsonLinesSink(path, overwrite=options.overwrite), room=_FILE_ROOM)
    if not options.output:
        return None
    transparent = "transparent" in settings.effects
    return outputs.record(
        named(options.output), source.rate, transparent=transparent, overwrite=options.overwrite
    )
