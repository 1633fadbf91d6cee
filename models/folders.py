"""Where Vulcam keeps files between runs."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    return Path(os.environ.get("VULCAM_CACHE") or platformdirs.user_cache_path("vulcam", appauthor=False))


def model_folder(chosen: str | os.PathLike[str] | None = None) -> Path:
    """Where catalogue models are looked up and downloaded: `chosen`, `VULCAM_MODELS`, or in the cache."""
    return Path(chosen or os.environ.get("VULCAM_MODELS") or cache_folder() / "models").expanduser()


def card_beside(model: Path) -> Path:
    """Where a model file's own card is, if it has one."""
    return model.parent / f"{model.stem}.toml"
