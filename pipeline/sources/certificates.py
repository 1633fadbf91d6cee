"""Why a server's certificate was refused, and a way to a server whose one certificate the user trusts.

A camera's certificate is often self-signed, made out to another address and expired, and FFmpeg can only
check all of that or nothing. So Python makes the secure connection, and FFmpeg reads it on the loopback.
"""

import os
import selectors
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

import certifi

#: For each scheme with TLS: the same one without, and its usual port.
TLS_SCHEMES = {"https": ("http", 443), "rtmps": ("rtmp", 443), "rtsps": ("rtsp", 322), "tls": ("tcp", 443)}
_TRUSTED = "VULCAM_TRUST"
_RECORD_BYTES = 2**14  # the most that TLS sends in one piece, so that none stays unread inside the socket


def authorities_file() -> str:
    """PyAV's wheels look for trusted certificates only where Red Hat keeps them."""
    return os.environ.get("REQUESTS_CA_BUNDLE") or certifi.where()


class ServerCertificate:
    """The certificate of the server behind a URL. Raises OSError if there is no TLS there."""

    def __init__(self, url: str, timeout: float) -> None:
        self._url, self._timeout = urlsplit(url), timeout
        self._plain_scheme, usual_port = TLS_SCHEMES[self._url.scheme]
        self._address = (self._url.hostname, self._url.port or usual_port)
        with self._connect() as connection:
            self._der = connection.getpeercert(binary_form=True) or b""
        self._fingerprint = sha256(self._der).hexdigest()

    @property
    def is_trusted(self) -> bool:
        """Whether the user has named this very certificate, by its fingerprint or as a file."""
        if self._fingerprint in os.environ.get(_TRUSTED, "").replace(":", "").lower():
            return True
        with suppress(OSError):
            pem = ssl.DER_cert_to_PEM_cert(self._der).encode()
            return b"".join(pem.split()) in b"".join(Path(authorities_file()).read_bytes().split())
        return False

    def refusal(self) -> str:
        """What is wrong with it and what to do. A second check, against itself, shows its further faults."""
        faults = []
        for authority in ({"cafile": authorities_file()}, {"cadata": self._der}):
            try:
                context = ssl.create_default_context(**authority)
                context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
                self._connect(context).close()
            except ssl.SSLCertVerificationError as error:
                faults.append(error.verify_message.rstrip("."))
            except OSError as error:
                faults.append(f"it cannot be checked against REQUESTS_CA_BUNDLE: {error.strerror}")
        if not faults:
            return "no secure connection to it, or to a server that it leads to. Check their certificates."
        return (
            f"its certificate was refused ({'; '.join(dict.fromkeys(faults))}). "
            f"If the server is your own, trust this one certificate with {_TRUSTED}={self._fingerprint}, "
            "or set REQUESTS_CA_BUNDLE to the file of the authority that signed it."
        )

    @contextmanager
    def tunnel(self) -> Iterator[str]:
        """Yields a plain loopback URL that leads to the server, as long as that has this certificate."""
        relay = self._relay

        class Handler(BaseRequestHandler):
            def handle(self) -> None:
                with suppress(OSError):  # FFmpeg reports the connection's end.
                    relay(self.request)

        with ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
            server.daemon_threads = True
            threading.Thread(target=server.serve_forever, name="vulcam-tunnel", daemon=True).start()
            login = "".join(self._url.netloc.rpartition("@")[:2])
            netloc = f"{login}127.0.0.1:{server.server_address[1]}"
            try:
                yield self._url._replace(scheme=self._plain_scheme, netloc=netloc).geturl()
            finally:
                server.shutdown()

    def _relay(self, client: socket.socket) -> None:
        with self._connect() as server, selectors.DefaultSelector() as selector:
            if server.getpeercert(binary_form=True) != self._der:
                return
            server.setblocking(False)  # What arrives may be TLS's own message, with nothing to read.
            selector.register(client, selectors.EVENT_READ, (client, server))
            selector.register(server, selectors.EVENT_READ, (server, client))
            while True:
                for sender, receiver in (ready.data for ready, _ in selector.select()):
                    with suppress(ssl.SSLWantReadError):
                        if not (content := sender.recv(_RECORD_BYTES)):
                            return
                        receiver.sendall(content)

    def _connect(self, context: ssl.SSLContext | None = None) -> ssl.SSLSocket:
        """Without a context, any certificate is taken."""
        if context is None:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        with socket.create_connection(self._address, self._timeout) as connection:
            return context.wrap_socket(connection, server_hostname=self._address[0])
