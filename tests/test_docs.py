"""The manual's Python examples run, its names exist, its commands parse, and its links lead somewhere."""

import pkgutil
import re
import shutil
from pathlib import Path

import click
import cv2
import pytest

from tests.support.clips import write_clip
from tests.support.manual import JOB_SECTIONS, code_blocks, job_section, run_example, vulcam_commands
from vulcam.app.cli import cli

ROOT = Path(__file__).parent.parent
PAGES = {path: path.read_text("utf-8") for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}
# tests/manual runs these
JOB_EXAMPLES = {match[1] for name in JOB_SECTIONS for match in code_blocks(job_section(name), "python")}


def blocks(language, but=()):
    for page, text in PAGES.items():
        for match in code_blocks(text, language):
            if match[1] not in but:
                yield pytest.param(match[1], id=f"{page.name}:{text.count(chr(10), 0, match.start()) + 1}")


PYTHON_EXAMPLES = list(blocks("python", but=JOB_EXAMPLES))  # tests/releases counts on these being run


@pytest.mark.parametrize("code", PYTHON_EXAMPLES)
def test_python_example(code, data, tmp_path, monkeypatch):
    """An example finds clip.mp4 and photo.jpg in its folder. If it defines tests, they run too."""
    monkeypatch.chdir(tmp_path)
    photo = cv2.resize(cv2.imread(str(data / "photos/pose.jpg")), (480, 320), interpolation=cv2.INTER_AREA)
    cv2.imwrite("photo.jpg", photo)
    write_clip(tmp_path / "clip.mp4", pictures=[photo[:, step : step + 470].copy() for step in range(3)])
    shutil.copy(data / "onnx/ultraface.onnx", tmp_path)
    run_example(code)


@pytest.mark.parametrize("script", list(blocks("sh|bash|console")))
def test_commands_use_options_that_exist(script):
    for name, *words in vulcam_commands(script):
        command = cli.get_command(click.Context(cli), name)
        assert command, name
        known = {flag for option in command.params for flag in option.opts + option.secondary_opts} | {
            "--help"
        }
        assert {word.split("=")[0] for word in words if re.match("--?[a-z]", word)} <= known, words


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```|`[^`\n]*`", "", PAGES[page], flags=re.DOTALL | re.MULTILINE)
    for file, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", prose):
        target = (page.parent / file).resolve() if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings], file


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_dotted_names_and_imports_resolve(page):
    """Also "`A` and `B` are in `vulcam.c`" and "`A` (in `vulcam.c`)", which promise `vulcam.c.A`."""
    text = PAGES[page].split("\n## 0.")[0]  # The changelog of earlier releases tells of earlier names.
    names = re.findall(r"(?<![\w/.-])vulcam(?:\.(?!toml\b|decoders\b)[A-Za-z_]\w*)+", text)
    for module, imported in re.findall(r"from (vulcam[\w.]*) import (\([^)]*\)|[\w, ]+)", text):
        names += [f"{module}.{name}" for name in re.findall(r"(\w+)(?: as \w+)?", imported)]
    for sentence, module in re.findall(r"([^.]*)\bin\s+`(vulcam(?:\.[a-z_]+)+)`", text):
        names += [f"{module}.{name}" for name in re.findall(r"`([A-Z]\w+)`", sentence)]
    for name in names:
        pkgutil.resolve_name(name)
