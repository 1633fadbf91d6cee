"""HTTP for model downloads: which servers answer at all, and fetching one file with retries."""

import re
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from vulcam.models.limits import MAX_BYTES, check_limit

if TYPE_CHECKING:
    from requests import Session

#: Seconds after which a network that answers nothing is given up, whatever there was to try.
SILENCE_LIMIT = 9.0
#: After this many of them the package index is asked too, so that it has the rest.
SERVER_SILENCE_LIMIT = 4.0
_STALL_LIMIT = 20  # seconds without a byte, from a server that has answered before
_BUSY_STATUSES = (408, 429, 500, 502, 503, 504)


class Hosts:
    """Asks the hosts of some URLs, all at once and in the background, whether they answer.

    A socket's timeout would not do. Where a firewall drops packets, it applies to each of a host's addresses
    in turn, and not to the lookup of its name.
    """

    def __init__(self, urls: Iterable[str]) -> None:
        #: Why pip could not fetch a wheel, once it has failed.
        self.index_failure: str | None = None
        self._began, self._first_answer = time.monotonic(), threading.Event()
        self._threads = {
            _host_of(url): threading.Thread(target=self._ask, args=[url], daemon=True) for url in urls
        }
        for thread in self._threads.values():
            thread.start()

    def answers(self, url: str) -> bool:
        """Waits for its host until `SILENCE_LIMIT`. One that was not asked is taken to answer."""
        if thread := self._threads.get(_host_of(url)):
            thread.join(self._left_of(SILENCE_LIMIT))
        return not (thread and thread.is_alive())

    def are_silent(self) -> bool:
        """Waits for any host until `SERVER_SILENCE_LIMIT`."""
        return not self._first_answer.wait(self._left_of(SERVER_SILENCE_LIMIT))

    def _left_of(self, seconds: float) -> float:
        return max(self._began + seconds - time.monotonic(), 0)

    def _ask(self, url: str) -> None:
        import requests

        with suppress(OSError, ValueError):  # A refusal is an answer too. The download will name its cause.
            requests.head(url, allow_redirects=True, timeout=_STALL_LIMIT)
        self._first_answer.set()


def _host_of(url: str) -> str:
    return "/".join(url.split("/")[:3])  # A parser would raise for a malformed mirror.


def retrying_session() -> "Session":
    """A session that asks a busy server three more times."""
    import requests
    from requests.adapters import HTTPAdapter
    from urllib3 import Retry

    retry = Retry(
        total=3,
        connect=0,
        read=False,
        other=0,  # such as a refused certificate
        status_forcelist=_BUSY_STATUSES,
        backoff_factor=0.5,
        retry_after_max=3,
        raise_on_status=False,
    )
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=retry))
    return session


def fetch(url: str, file: Path) -> None:
    """Save a URL's content. A server that hangs up, before the file or within it, is asked once more."""
    from urllib3.exceptions import ProtocolError

    try:
        _fetch_once(url, file)
    except OSError as error:
        if not isinstance(error.__context__, ProtocolError):
            raise
        _fetch_once(url, file)


def _fetch_once(url: str, file: Path) -> None:
    from tqdm import tqdm

    with retrying_session() as session, session.get(url, stream=True, timeout=_STALL_LIMIT) as response:
        response.raise_for_status()
        size = response.raw.length_remaining
        check_limit(f"the size of {file.name} in bytes", size or 0, MAX_BYTES)
        bar = tqdm(desc=file.name, total=size, unit="B", unit_scale=True, leave=False, disable=None)
        with bar, file.open("wb") as output:
            for chunk in response.iter_content(2**16):
                bar.update(output.write(chunk))
                check_limit(f"the size of {file.name} in bytes", output.tell(), MAX_BYTES)


def reason_for(error: Exception) -> str:
    """Why a download failed, in a few words."""
    import requests

    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"HTTP status {error.response.status_code} for {error.response.url}"
    if isinstance(error, requests.exceptions.SSLError):
        if fault := re.search(r"certificate verify failed: (.*?)\.? \(_ssl", str(error)):
            return (
                f"the server's certificate was refused: {fault[1]}. Check this computer's clock, "
                "and behind a company's proxy set REQUESTS_CA_BUNDLE to its certificate file"
            )
        return "the server or a proxy did not set up a secure connection"
    if isinstance(error, requests.exceptions.ProxyError):
        return "the proxy cannot be reached, or refused the request"
    if isinstance(error, requests.ConnectionError | requests.Timeout):
        return "the server cannot be reached"
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the connection was cut off"
    if isinstance(error, ValueError):
        return "the address is not a valid http or https URL. Check VULCAM_MIRROR, and any proxy"
    return str(error).partition(";")[0]
