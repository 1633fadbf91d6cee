"""What the command line tells its user and its caller: messages on standard error, and exit codes."""

import logging
import sys

import click

from vulcam.app.signals import STOPPED
from vulcam.errors import DeviceError, ModelError, OutputError, SourceError, UsageError, without_passwords

CRASHED = 7

_EXIT_CODES: dict[type[BaseException], int] = {
    UsageError: 2,  # as click reports a wrong option
    SourceError: 3,
    ModelError: 4,
    DeviceError: 5,
    OutputError: 6,
    KeyboardInterrupt: STOPPED,
}


def exit_code(error: BaseException) -> int:
    return next((code for kind, code in _EXIT_CODES.items() if isinstance(error, kind)), 1)


def explain_import_error(error: ImportError) -> str | None:
    """Advice for the system's libraries that wheels need, and that a clean Windows or Linux lacks."""
    if "DLL load failed" in str(error):  # Windows does not say which: onnxruntime and imgui need MSVCP140.
        return (
            f"A library cannot start ({error}). "
            "Install Microsoft's Visual C++ Redistributable: https://aka.ms/vs/17/release/vc_redist.x64.exe"
        )
    if not any(library in str(error) for library in ("libGL.so", "libglib", "libgthread", "libxcb")):
        return None
    return (
        f"OpenCV cannot start ({error}). "
        "Install libgl1 and libglib2.0-0 (Debian, Ubuntu), or mesa-libGL and glib2 (Fedora)."
    )


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.capitalize()}: " if record.levelno >= logging.WARNING else ""
        # A progress bar may hold the last line of a terminal; it redraws itself below the message.
        # Until tqdm has set it up, Windows' console would print this code rather than obey it.
        erase = "\r\x1b[K" if "tqdm" in sys.modules and sys.stderr.isatty() else ""
        click.echo(erase + prefix + without_passwords(self.format(record)), err=True)


_messages = _Messages()


def show_messages() -> None:
    logger = logging.getLogger("vulcam")
    logger.addHandler(_messages)
    if logger.level == logging.NOTSET:
        logger.setLevel(logging.INFO)
