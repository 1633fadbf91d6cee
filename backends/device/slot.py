"""The staging memory and recorded commands of one job in flight."""

import weakref
from collections.abc import Sequence
from typing import Any

import wgpu
from numpy.typing import NDArray

from vulcam.backends.device.gpu import Gpu
from vulcam.backends.device.staging import Bytes, Download, Upload
from vulcam.backends.device.steps import Port, Step, record
from vulcam.backends.device.waiting import Submission
from vulcam.backends.job import Job


class Slot:
    """Goes round: `fill`, `lend` to a job, `submit` or slices, `read`.

    The job is held weakly, so the slot of one that was dropped or cancelled comes free by itself.
    """

    def __init__(
        self, gpu: Gpu, steps: Sequence[Step], uploads: Sequence[Port], downloads: Sequence[Port]
    ) -> None:
        self._gpu = gpu
        self._upload, self._download = Upload(gpu, uploads), Download(gpu, downloads)
        self._commands: wgpu.GPUCommandBuffer | None = None
        self._job: weakref.ref[Job[Any]] | None = None
        self.steps = [*self._upload.steps, *steps, *self._download.steps]
        #: To be mapped after the last step.
        self.buffers = [*self._upload.buffers, *self._download.buffers]
        #: The submission that maps `buffers`, once there is one.
        self.submission: Submission | None = None

    def fill(self, arrays: Sequence[NDArray[Any]]) -> None:
        self._upload.write(arrays)
        self._upload.unmap()
        self.submission = None

    def lend(self, job: Job[Any]) -> None:
        self._job = weakref.ref(job)

    def record_ahead(self) -> wgpu.GPUCommandBuffer:
        """Command buffers are single-use. Recording the next while the GPU is busy costs no time."""
        if self._commands is None:
            self._commands = record(self._gpu.device, self.steps)
        return self._commands

    def submit(self) -> Submission:
        commands, self._commands = self.record_ahead(), None
        self.submission = self._gpu.submit([commands], self.buffers)
        return self.submission

    def skip(self) -> Submission:
        """Bring the buffers round without running the remaining steps."""
        self.submission = self._gpu.submit([], self.buffers)
        return self.submission

    def read(self) -> list[Bytes]:
        """Take the downloads of the finished submission, and free the slot."""
        downloads = self._download.read()
        self._free()
        return downloads

    def is_free(self) -> bool:
        borrower = self._job
        if borrower is None:
            return True
        job = borrower()
        # Look at `_job` again: the job may have been read and dropped on another thread meanwhile.
        abandoned = (job is None or job.cancelled()) and self._job is borrower
        if abandoned and (self.submission or self.skip()).done():
            self._free()
        return self._job is None

    def _free(self) -> None:
        self._download.unmap()
        self._job = None
