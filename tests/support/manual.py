"""The code of a page of the manual, and ways to run it."""

import os
import re
import runpy
import shlex
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def code_blocks(text, language):
    """Matches whose first group is a fenced block's code. `language` is a regular expression."""
    return list(re.finditer(rf"^```(?:{language})\n(.*?)^```", text, re.DOTALL | re.MULTILINE))


def vulcam_commands(script):
    """The words after `vulcam`, for each such command of a shell script."""
    lines = re.findall(r"^(?:\$ )?vulcam (\w.*)", script.replace("\\\n", " "), re.MULTILINE)
    return [shlex.split(line.split(" | ")[0], comments=True) for line in lines]


def run_example(code):
    """Run it in the current folder, with any tests that it defines, and return its variables."""
    Path("example.py").write_text(code, "utf-8")
    variables = runpy.run_path(os.path.realpath("example.py"), run_name="__main__")
    for name, function in variables.items():
        if name.startswith("test_"):
            function()
    return variables
