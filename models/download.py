"""Fetching catalogue models into the model folder."""

import logging
import os
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from vulcam.errors import ModelError
from vulcam.models.catalogue import PINS, Entry
from vulcam.models.limits import path_inside
from vulcam.models.tfjs_weights import check_shards, read_description

logger = logging.getLogger(__name__)


def missing_files(path: Path) -> list[str]:
    """The names of the files that the model at `path` lacks, as far as can be told without fetching any."""
    if not path.is_file():
        return [path.name]
    groups = read_description(path)["weightsManifest"] if path.suffix == ".json" else []
    return [name for group in groups for name in group["paths"] if not (path.parent / name).is_file()]


def download(entry: Entry, path: Path) -> None:
    """Complete the model at `path`.

    Files are fetched into a folder of this process's own and renamed once all have been checked. So a failure
    leaves nothing behind, and two processes at once only repeat each other's work.
    """
    mirror = os.environ.get("VULCAM_MIRROR", "").rstrip("/")
    url = f"{mirror}/{entry.folder}" if mirror else entry.url
    wanted = missing_files(path)
    try:
        nearest = next(folder for folder in path.absolute().parents if folder.exists())
        with TemporaryDirectory(prefix=".download-", dir=nearest) as temporary:
            logger.info("downloading %s/%s to %s", url, path.name, path.parent)
            fetched: list[Path] = []

            def obtain(name: str) -> Path:
                if path_inside(path.parent, name).is_file():
                    return path.parent / name
                fetched.append(path_inside(Path(temporary), name))
                _fetch(f"{url}/{name}", fetched[-1], PINS.get(f"{entry.folder}/{name}"))
                return fetched[-1]

            _obtain_model(path.name, obtain)
            path.parent.mkdir(parents=True, exist_ok=True)
            for file in reversed(
                fetched
            ):  # the graph comes last, so that it never stands without its weights
                file.replace(path.parent / file.name)
    except (OSError, ModelError) as error:
        urls = ", ".join(f"{url}/{name}" for name in wanted)
        shards = " and the .bin files that it lists" if wanted[0].endswith(".json") else ""
        raise ModelError(
            f"the download failed ({_reason(error)}); try again, or save {urls}{shards} in {path.parent}"
        ) from None


def _obtain_model(name: str, obtain: Callable[[str], Path]) -> None:
    file = obtain(name)
    if file.suffix == ".json":
        for group in read_description(file)["weightsManifest"]:
            check_shards(group, [obtain(shard) for shard in group["paths"]])


def _fetch(url: str, file: Path, pin: str | None) -> None:
    import pooch
    from tqdm import tqdm

    with tqdm(desc=file.name, unit="B", unit_scale=True, leave=False, disable=None, total=1) as bar:
        pooch.HTTPDownloader(progressbar=bar, chunk_size=2**16, timeout=20)(url, file, None)
    if pin and pooch.file_hash(file) != pin:
        raise ModelError(f"{file.name} is not the published file: its SHA-256 differs")


def _reason(error: Exception) -> str:
    import requests

    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"HTTP status {error.response.status_code} for {error.response.url}"
    if isinstance(error, requests.ConnectionError | requests.Timeout):
        return "the server cannot be reached"
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the connection was cut off"
    return str(error).partition(";")[0]
