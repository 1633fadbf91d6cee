"""`--reps`: a table with a row for each repetition."""

import csv
import os
from collections.abc import Sequence
from typing import Any

from vulcam.pipeline.measuring.repetitions import Measured
from vulcam.pipeline.reports.series import AngleLog
from vulcam.pipeline.sinks.table import TableSink
from vulcam.pipeline.sinks.table_formats import as_text, csv_header, csv_lines, source_cell

_COLUMNS = ("source", "id", "joint", "repetition", "start", "end", "lowest", "highest")


class RepetitionSink(TableSink):
    """An input's rows are written at its end, since a repetition's times depend on what follows it."""

    has_header = True

    def __init__(self, path: str | os.PathLike[str], *, counts: Sequence[str], **options: Any) -> None:
        """`counts` are as the setting `count`."""
        self._counts, self._source = counts, ""
        super().__init__(path, **options)

    def header(self) -> bytes:
        return csv_header(_COLUMNS)

    def begin_section(self) -> None:
        super().begin_section()
        self._log = AngleLog(counts=self._counts)

    def lines(self, source: str, result: Measured) -> bytes:
        self._source = source_cell(source)
        self._log.add(result)
        return b""

    def last_lines(self) -> bytes:
        log, self._log = self._log, AngleLog(counts=self._counts)
        rows = []
        for id in sorted({id for joint in log.joints for id in log.ids(joint)}):
            for name in log.counters:
                for number, each in enumerate(log.repetitions(name, id), 1):
                    times = round(each.start, 6), round(each.end, 6)
                    angles = round(each.lowest, 2), round(each.highest, 2)
                    rows.append([self._source, id, as_text(name), number, *times, *angles])
        return csv_lines(rows, csv.QUOTE_NONNUMERIC)
