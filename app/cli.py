"""The `vulcam` command: the table of its subcommands, its messages and its exit codes."""

import logging
import sys
from importlib import import_module
from io import TextIOWrapper
from typing import Any

import click

from vulcam import __version__
from vulcam.app.reporting import exit_code, explain_import_error, show_messages
from vulcam.app.signals import interrupt_when_stopped
from vulcam.errors import VulcamError, without_secrets

logger = logging.getLogger(__name__)

# Command name -> the module that defines a click command of that name. Listing the commands imports them all,
# so each keeps NumPy, OpenCV, onnx and wgpu out of its top-level imports.
COMMANDS: dict[str, str] = {
    "live": "vulcam.app.live.command",
    "run": "vulcam.app.run",
    "calibrate": "vulcam.app.calibrate",
    "devices": "vulcam.app.devices",
    "models": "vulcam.app.models",
    "inspect": "vulcam.app.inspect",
    "profile": "vulcam.app.profile",
    "tune": "vulcam.app.tune",
}


class _Commands(click.Group):
    """Loads a subcommand when it is named, and turns each expected failure into one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(COMMANDS[cmd_name]), cmd_name)
        return command if any(option.name == "verbose" for option in command.params) else _verbose(command)

    def invoke(self, ctx: click.Context) -> Any:
        show_messages()
        try:
            if ctx.obj is not None:  # Only `main` gives it. Other callers keep their own signal handlers.
                interrupt_when_stopped()
            return super().invoke(ctx)
        except click.UsageError as error:  # It quotes the argument, which may be a URL.
            if (message := without_secrets(error.format_message())) != error.format_message():
                raise click.UsageError(message, error.ctx) from None
            raise
        except VulcamError as error:
            if isinstance(error.__cause__, BrokenPipeError):  # A reader such as `head` has had enough.
                ctx.exit(exit_code(error))
            logger.debug("The failure came from here:", exc_info=True)
            logger.error("%s", error)
            ctx.exit(exit_code(error))
        except ImportError as error:
            if not (advice := explain_import_error(error)):
                raise
            logger.error("%s", advice)
            ctx.exit(1)
        except KeyboardInterrupt as interrupt:
            ctx.exit(exit_code(interrupt))


def _show_details(context: click.Context, option: click.Parameter, wanted: bool) -> None:
    if wanted:
        logging.getLogger("vulcam").setLevel(logging.DEBUG)


_verbose = click.option(
    "-v",
    "--verbose",
    is_flag=True,
    expose_value=False,
    callback=_show_details,
    help="Say more about the work.",
)


@click.group("vulcam", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="vulcam", message="%(prog)s %(version)s")
@_verbose
def cli() -> None:
    """Poses and masks from a camera or a video, on any GPU.

    \b
    Examples:
      vulcam live --effect blur
      vulcam run clip.mp4 -o skeletons.mp4 --json poses.jsonl
    """


def main() -> None:
    # Redirected on Windows, standard output has a code page that cannot spell every name.
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # `obj` holds the arguments for commands that repeat themselves in a supervised process.
    # Inputs expand their own patterns, in the same way on every system.
    cli(prog_name="vulcam", obj=sys.argv[1:], windows_expand_args=False)
