"""The errors of the TOML files that users write: settings and calibrations."""

import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager

from vulcam.errors import UsageError


@contextmanager
def reading_toml(path: str | os.PathLike[str]) -> Iterator[None]:
    """Whatever goes wrong in reading or checking the file becomes a `UsageError` that names it."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"{path} cannot be read ({error.strerror}). Check the path.") from None
    except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise UsageError(f"{path} is not TOML in UTF-8 ({error}). Correct it, or save it again.") from None
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
