"""The files that a batch can write. The command line, `Destinations`, the plan and the record read this."""

from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple


class SinkSpec(NamedTuple):
    """One kind of output file. Its key in `SINKS` is its option, and its keyword in `Destinations`."""

    help: str
    #: "module.Class" in this folder, or ".folder.module.Class" beside it: a `FileSink`. Without a `suffix`,
    #: it is a `TableSink` that all inputs share. Pictures and masks choose theirs by the input.
    writer: str = ""
    #: With one, each input gets a file of its own, so that several inputs need a folder.
    suffix: str = ""
    #: Whether it takes the finished picture, in place of the lists of things.
    needs_picture: bool = False
    #: Whether it takes only angles, in place of the lists of things.
    measures: bool = False
    #: With any, a file's name must end in one. A folder whose name does gets that in place of `suffix`.
    formats: tuple[str, ...] = ()
    #: Whether it is a `PeopleFileSink`, which writes NAME-ID.x for further people.
    per_person: bool = False
    content: str = "this output"  # what messages call it

    def check_name(self, path: Path) -> None:
        from vulcam.pipeline.sinks.file import check_suffix  # `--help` must not wait for NumPy.

        if self.formats:
            check_suffix(path, self.content, self.formats)


NEEDS_CAMERAS = "--trc holds metres, which take two or more cameras. Add --cameras."

# The name of a run's resume record follows this order, so keep it.
SINKS = {
    "output": SinkSpec("The video or picture with effects; for several, a folder.", needs_picture=True),
    "json": SinkSpec(
        "Poses and objects as JSON Lines, a line a frame. - is standard output.",
        "table_formats.JsonLinesSink",
    ),
    "csv": SinkSpec("The same for a spreadsheet, a row each.", "table_formats.CsvSink"),
    "coco": SinkSpec("Poses and objects in pictures, as COCO results.", "table_formats.CocoSink"),
    "mot": SinkSpec(
        "Boxes and ids as MOTChallenge text; for several, a folder.", "table_formats.MotSink", ".txt"
    ),
    "masks": SinkSpec("A folder for a PNG mask of each frame."),
    "review": SinkSpec(
        "With anonymise, an HTML page of the moments to check; for several, a folder.",
        "review.ReviewSink",
        ".html",
        needs_picture=True,
        formats=(".html", ".htm"),
        content="a review",
    ),
    "reps": SinkSpec(
        "With --count, a CSV row for each repetition: its times and its range.",
        ".reports.table.RepetitionSink",
        measures=True,
    ),
    "plot": SinkSpec(
        "The angles of --angle and --count over time, as .png, .svg or .pdf; for several, a folder.",
        ".reports.plot.PlotSink",
        ".png",
        measures=True,
        formats=(".png", ".svg", ".pdf"),
        content="a plot",
    ),
    "animation": SinkSpec(
        "Each person's motion as .glb, .vrma or .bvh; for several inputs, a folder.",
        ".avatar.animation.AnimationSink",
        ".glb",
        formats=(".glb", ".vrma", ".bvh"),
        per_person=True,
        content="an animation",
    ),
    "trc": SinkSpec(
        "With --cameras, each person's keypoints as markers for OpenSim.",
        ".room.trc.TrcSink",
        ".trc",
        formats=(".trc",),
        per_person=True,
        content="markers for OpenSim",
    ),
}


def sink_class(name: str) -> Any:
    """The class "module.Class". It is imported only now, so that no sink loads the libraries of another."""
    module, _, attribute = name.rpartition(".")
    return getattr(import_module(f".{module}", __package__), attribute)
