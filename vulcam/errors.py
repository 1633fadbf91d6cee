"""Expected failures. Each message is one line that names the cause and what to do next."""


class VulcamError(Exception):
    """The base of every expected failure."""


class UsageError(VulcamError, ValueError):
    """An option or an argument is wrong."""


class ModelError(VulcamError):
    """A model or its card cannot be found, fetched or read."""


class UnsupportedModelError(ModelError):
    """A valid model uses something that the chosen backend does not implement."""


class DeviceError(VulcamError):
    """There is no suitable GPU, or the work does not fit it."""


class SourceError(VulcamError):
    """A video, picture, camera or stream cannot be read."""


class OutputError(VulcamError):
    """A result cannot be written or sent."""


class JobCancelledError(VulcamError):
    """The result of a cancelled job was asked for."""

    def __init__(self, message: str = "The job was cancelled, so it has no result.") -> None:
        super().__init__(message)


class JobTimeoutError(VulcamError, TimeoutError):
    """A job did not finish in the time given. It is still running."""

    def __init__(self, message: str = "The job did not finish in time. It is still running.") -> None:
        super().__init__(message)
