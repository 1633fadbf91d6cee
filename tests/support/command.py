"""The `vulcam` command, in this process for speed, or in its own for signals and crashes."""

import logging
import subprocess
import sys

from click.testing import CliRunner

from vulcam.app.cli import cli

PROGRAM = (sys.executable, "-m", "vulcam.app")
#: The options that run the model of `save_red_model` from the current folder.
RED = ("--model", "red.onnx", "--size", 96, "--mask-threshold", 0.7, "--backend", "cpu")


def pose_options(size=65, poses=1):
    """Likewise for `save_pose_model`, so that it always finds this many."""
    return "--model", "pose.onnx", "--size", size, "--min-score", 0, "--max-poses", poses, "--backend", "cpu"


def vulcam(*arguments, code=0):
    """Run a command that must end with `code`, and return its result, which has `stdout` and `stderr`."""
    logger = logging.getLogger("vulcam")
    level, handlers = logger.level, list(logger.handlers)
    try:
        result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    finally:
        logger.handlers = handlers
        logger.setLevel(level)
    assert result.exit_code == code, result.output
    return result


def start(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*PROGRAM, *map(str, arguments)], **pipes | options)
