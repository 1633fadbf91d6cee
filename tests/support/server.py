"""A web server on this machine."""

import os
import ssl
import threading
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from unittest.mock import patch


@contextmanager
def serving(handler, certificate=None, port=0):
    """Yield the server's `host:port`. With a certificate from trustme, it speaks HTTPS."""
    with (
        ThreadingHTTPServer(("127.0.0.1", port), handler) as server,
        patch.dict(os.environ, no_proxy="127.0.0.1"),
    ):
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            certificate.configure_cert(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
