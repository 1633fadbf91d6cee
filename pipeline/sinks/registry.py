"""The files that a batch can write. The command line, `Destinations`, the plan and the record read this."""

from importlib import import_module
from typing import Any, NamedTuple


class SinkSpec(NamedTuple):
    """One kind of output file. Its key in `SINKS` is its option, and its keyword in `Destinations`."""

    help: str
    #: "module.Class" in this folder: a `FileSink` that takes the results' lists of things. Without a
    #: `suffix`, it is a `TableSink` that all inputs share. Pictures and masks choose theirs by the input.
    writer: str = ""
    #: With one, each input gets a file of its own, so that several inputs need a folder.
    suffix: str = ""
    #: Whether it takes the finished picture, in place of the lists of things.
    needs_picture: bool = False


# The name of a run's resume record follows this order, so keep it.
SINKS = {
    "output": SinkSpec("The video or picture with effects; for several, a folder.", needs_picture=True),
    "json": SinkSpec(
        "Poses and objects as JSON Lines, a line a frame. - is standard output.",
        "table_formats.JsonLinesSink",
    ),
    "csv": SinkSpec("The same for a spreadsheet, a row each.", "table_formats.CsvSink"),
    "coco": SinkSpec("The same, of pictures, as COCO results.", "table_formats.CocoSink"),
    "mot": SinkSpec(
        "Boxes and ids as MOTChallenge text; for several, a folder.", "table_formats.MotSink", ".txt"
    ),
    "masks": SinkSpec("A folder for a PNG mask of each frame."),
    "review": SinkSpec(
        "With anonymise, an HTML page of the moments to check; for several, a folder.",
        "review.ReviewSink",
        ".html",
        needs_picture=True,
    ),
}


def sink_class(name: str) -> Any:
    """The class "module.Class". It is imported only now, so that no sink loads the libraries of another."""
    module, _, attribute = name.partition(".")
    return getattr(import_module(f"{__package__}.{module}"), attribute)
