"""Shader templates, and the one function that renders them."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import jinja2


def render(template: str, /, **values: object) -> str:
    """Return the WGSL of `template`, a path below this folder. An undefined name is an error."""
    return _environment().get_template(template).render(values)


@cache
def _environment() -> "jinja2.Environment":
    import jinja2  # A start from the cache needs none.

    # `$$ for ...` statements stand on lines of their own, so a template still reads as WGSL.
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        line_statement_prefix="$$",
        auto_reload=False,
    )
