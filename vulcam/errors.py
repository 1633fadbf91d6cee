"""Expected failures. Each message is one line that names the cause and what to do next, and no password."""

import re
from collections.abc import Iterable, Sequence
from itertools import count

_URL = re.compile(
    r"""
    (?P<scheme> (?<=[a-z0-9]{2}) :[/\\]{1,2} )   # A URL that was taken for a path has one slash left.
    (?P<address>
        (?: [^\s/@:\[]*: (?!\d+/) [^\n@]*@ )?    # A password may hold spaces,
        (?: [^\s?]*? [/\\][\w-]+ (?:\ [\w-]+)+    # and so may a part of the path, if more follows it.
            (?= [/\\]\S | (?:\.\w+)? \?\w ) )*
        \S*? )
    (?= [.,:;'")]{0,3} (?:\s|$) )                # The sentence's own punctuation stays.
    """,
    re.VERBOSE | re.IGNORECASE,
)
_HOST_AND_PATH = re.compile(r"(\[[^]]*\]|[^:/\\]+|(?=/))(:\d+)?([/\\].*)?")
# A part of a path that has 16 characters or more and no dot, with its first four as the group.
_KEY = re.compile(r"(?<=[/\\])([^/\\.]{4})[^/\\.]{12,}(?=[/\\]|$)")


def and_list(names: Sequence[str]) -> str:
    """For a message: "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def without_passwords(text: str) -> str:
    """Cut every URL in `text` down to its scheme, host, port and plain path."""
    return _URL.sub(lambda url: url["scheme"] + _public_part(url["address"]), text)


def without_secrets(text: str) -> str:
    """As `without_passwords`, and cut short each part of a path that may be a stream's key."""
    return _URL.sub(lambda url: url["scheme"] + _KEY.sub(r"\1", _public_part(url["address"])), text)


def source_name(source: object) -> str:
    """As `without_secrets`, for a text that is one source. Its URL runs to the end, whatever it holds."""
    url = re.fullmatch(r"(?is)([a-z][a-z0-9+]+:[/\\]{1,2})(.*)", str(source))
    return url[1] + _KEY.sub(r"\1", _public_part(url[2])) if url else without_secrets(str(source))


def distinct_names(sources: Iterable[object]) -> list[str]:
    """Each source's name for messages and files, without secrets. One that is taken gets " #2" and so on."""
    names: dict[str, None] = {}
    for name in map(source_name, sources):
        numbered = (f"{name} #{number}" if number > 1 else name for number in count(1))
        names[next(each for each in numbered if each not in names)] = None
    return list(names)


def _public_part(address: str) -> str:
    """People paste passwords unescaped, so a URL parser would take parts of them for the host or the path."""
    address, has_user = re.subn(r"^[^/?#]*@", "", address)
    # Parameters follow a ?, or stand in the path, as in /user=me_password=secret/.
    address, has_parameters, _ = address.partition("=")
    if has_user or ":" in address:  # A later @ may end a password that holds a / or a ?.
        address = address.rpartition("@")[2]
    address, query = re.subn(r"[?#].*", "", address)
    if has_parameters and not query:
        address = re.sub(r"[^/\\]*$", "", address)
    return address if _HOST_AND_PATH.fullmatch(address) else "***"


class VulcamError(Exception):
    """The base of every expected failure."""

    _redact = staticmethod(without_secrets)

    def __init__(self, *args: object) -> None:
        super().__init__(*(self._redact(each) if isinstance(each, str) else each for each in args))

    def __reduce__(self) -> tuple[object, ...]:
        """It is unpickled without `__init__`, whose arguments may differ from `args` in a subclass."""
        return type(self).__new__, (type(self),), {**vars(self), "args": self.args}


class UsageError(VulcamError, ValueError):
    """An option or an argument is wrong."""


class UnknownPersonError(UsageError):
    """Nobody in a source has had the id that the settings name."""


class ModelError(VulcamError):
    """A model or its card cannot be found, fetched or read."""

    _redact = staticmethod(without_passwords)  # A model's URL is for fetching by hand, and holds a long hash.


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
