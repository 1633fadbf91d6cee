"""`AnimationSink`: each person's motion as a .glb, .vrma or .bvh file."""

import os
from pathlib import Path
from typing import IO

from vulcam.models.vectors import Array
from vulcam.pipeline.avatar.bvh import write_bvh
from vulcam.pipeline.avatar.gltf import write_glb, write_vrma
from vulcam.pipeline.avatar.motion import Motion, row_of
from vulcam.pipeline.avatar.vmc import HasBodies
from vulcam.pipeline.rig.body import Body
from vulcam.pipeline.sinks.file import check_suffix
from vulcam.pipeline.sinks.people_files import PeopleFileSink, PersonClip

_WRITERS = {".glb": write_glb, ".vrma": write_vrma, ".bvh": write_bvh}


class AnimationSink(PeopleFileSink):
    """The format follows from the name's suffix. The files are written when it is closed."""

    def __init__(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        check_suffix(Path(path), "an animation", _WRITERS)
        super().__init__(path, overwrite=overwrite)
        self._last: dict[int, Body] = {}

    def _rows(self, result: HasBodies) -> dict[int, Array]:
        self._last.update((body.id, body) for body in result.bodies)
        return {body.id: row_of(body) for body in result.bodies}

    def _save(self, file: IO[bytes], clip: PersonClip) -> None:
        _WRITERS[self.path.suffix.lower()](file, Motion(clip, self._last[clip.id]))
