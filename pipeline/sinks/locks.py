"""Keeps two runs from writing the same output, even when they share no cache or only one of their outputs.

A run leaves two hidden files in a folder above its outputs: a manifest that lists them, and a lock file that
it holds. The system frees the lock when the process dies. Runs whose manifests do not overlap may fill one
folder together, and a run with thousands of outputs needs only one open file for each output folder.
"""

import json
import os
import random
import time
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from vulcam.errors import OutputError
from vulcam.pipeline.sinks.clashes import folded
from vulcam.pipeline.sinks.file import writing

_ATTEMPTS = 4
_LONGEST_PAUSE_SECONDS = 0.1


def lock_outputs(outputs: Iterable[Path], folders: Iterable[Path] = ()) -> ExitStack:
    """Reserve `outputs` until the returned stack is closed. Raise OutputError if a running job has one.

    `folders` are output folders. Each gets one lock for all the outputs below it.
    """
    real_folder = cache(lambda folder: Path(os.path.realpath(folder)))
    wanted = {real_folder(path.parent) / path.name: path for path in outputs}
    above = {folder for path in wanted for folder in path.parents}
    roots, groups = set(map(real_folder, folders)), defaultdict(list)
    for path in wanted:  # Each lock goes into a folder that exists, so that a refusal leaves nothing behind.
        root = next((folder for folder in path.parents if folder in roots), path.parent)
        groups[next(filter(os.path.isdir, (root, *root.parents)), root)].append(path)
    for attempt in range(_ATTEMPTS):
        # Two runs that start together each see the other's lock. Both step back, and one returns first.
        time.sleep(random.uniform(0, _LONGEST_PAUSE_SECONDS) if attempt else 0)
        with ExitStack() as locks:
            own = set()
            for folder, paths in groups.items():
                own.add(manifest := folder / f".vulcam-{uuid.uuid4().hex}.claim")
                locks.callback(_remove, manifest)
                with writing(wanted[paths[0]]):
                    # The lock comes first: a manifest without one is a dead run's.
                    locks.enter_context(_lock(manifest))
                    manifest.write_text(json.dumps([path.relative_to(folder).as_posix() for path in paths]))
            taken = {name for folder in above for name in _locked_in(folder, own)}
            clashes = [given for path, given in wanted.items() if folded(str(path)) in taken]
            if not clashes:
                return locks.pop_all()
    raise OutputError(f"Another run is writing {clashes[0]}. Wait for it to end, or choose another name.")


def _locked_in(folder: Path, own: set[Path]) -> Iterator[str]:
    """The outputs that other running jobs have locked in this folder. Dead runs' files are removed."""
    for manifest in set(filter(os.path.isfile, folder.glob(".vulcam-*.claim"))) - own:
        # One that is still being written is passed over: its run has yet to look, and will see ours.
        with suppress(OSError, ValueError):
            try:
                _lock(manifest).acquire().lock.release()
            except Timeout:
                yield from (folded(str(folder / name)) for name in json.loads(manifest.read_bytes()))
            else:
                _remove(manifest)


def _lock(manifest: Path) -> FileLock:
    # Any thread may release it, and any user's run may test it.
    return FileLock(manifest.with_suffix(".lock"), blocking=False, thread_local=False, mode=0o666)


def _remove(manifest: Path) -> None:
    for path in (manifest, manifest.with_suffix(".lock")):
        with suppress(OSError):
            path.unlink()
