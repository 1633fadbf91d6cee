"""HTTP for model downloads: which servers answer at all, and fetching one file with retries."""

import re
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from vulcam.models.limits import MAX_BYTES, check_limit

#: Seconds after which a network that answers nothing is given up, whatever there was to try.
SILENCE_LIMIT = 9.0
#: The part of them that servers get, if the package index may have to be asked afterwards.
SERVER_SILENCE_LIMIT = 4.0
_STALL_LIMIT = 20  # seconds without a byte, from a server that has answered before
_BUSY_STATUSES = (408, 429, 500, 502, 503, 504)


def host_of(url: str) -> str:
    return urlsplit(url).netloc


def silent_hosts(urls: Iterable[str], seconds: float) -> frozenset[str]:
    """Ask the hosts of these URLs all at once, and return those that have not answered after `seconds`.

    A socket's timeout would not do. Where a firewall drops packets, it applies to each of a host's addresses
    in turn, and not to the lookup of its name.
    """
    import requests

    def ask(url: str) -> None:
        with suppress(OSError):  # A refusal is an answer too. The download will name its cause.
            requests.head(url, allow_redirects=True, timeout=_STALL_LIMIT)

    threads = {host_of(url): threading.Thread(target=ask, args=[url], daemon=True) for url in urls}
    deadline = time.monotonic() + seconds
    for thread in threads.values():
        thread.start()
    for thread in threads.values():
        thread.join(max(deadline - time.monotonic(), 0))
    return frozenset(host for host, thread in threads.items() if thread.is_alive())


def fetch(url: str, file: Path) -> None:
    """Save a URL's content. A busy server is asked three more times, and one that hangs up once more."""
    import requests
    from requests.adapters import HTTPAdapter
    from tqdm import tqdm
    from urllib3 import Retry

    retry = Retry(
        total=3,
        connect=0,
        read=1,
        other=0,  # such as a refused certificate
        status_forcelist=_BUSY_STATUSES,
        backoff_factor=0.5,
        retry_after_max=3,
        raise_on_status=False,
    )
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=retry))
        with session.get(url, stream=True, timeout=_STALL_LIMIT) as response:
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
    return str(error).partition(";")[0]
