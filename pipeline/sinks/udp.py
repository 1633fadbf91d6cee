"""`UdpSender`: datagrams to a HOST:PORT that the user gave."""

import logging
import re
import socket
from collections.abc import Iterable

from vulcam.errors import OutputError, UsageError

logger = logging.getLogger(__name__)

LAST_PORT = 65535
#: So many bytes cross a network in one piece, and many receivers drop what arrives in several.
LONGEST_DATAGRAM = 1452  # for IPv6; IPv4's header is 20 bytes shorter


class UdpSender:
    """Like UDP itself, it never waits, and carries on whether or not anything arrives."""

    def __init__(self, address: str, protocol: str, usual_port: int) -> None:
        """`protocol` and `usual_port` are for messages."""
        self._name, self._protocol, self._has_warned = address, protocol, False
        parts = re.fullmatch(r"\[?(.+?)\]?:([0-9]{1,5})", address)
        if not parts or not 0 < int(parts[2]) <= LAST_PORT:
            raise UsageError(
                f"An address for {protocol} is HOST:PORT, such as 127.0.0.1:{usual_port}, not {address!r}."
            )
        self.port = int(parts[2])
        try:
            found = socket.getaddrinfo(parts[1], self.port, type=socket.SOCK_DGRAM)
        except (OSError, UnicodeError):
            raise OutputError(f"The {protocol} host {parts[1]!r} was not found. Check the name.") from None
        # `localhost` often gives ::1 first, where few receivers listen.
        family, *_, resolved = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        self._address: tuple[object, ...] = resolved
        self._socket = socket.socket(family, socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        self._socket.setblocking(False)

    def send(self, datagrams: Iterable[bytes | memoryview], port: int | None = None) -> None:
        """To the address's own port, unless another is given. Only the first failure is logged."""
        address = self._address[0], port or self.port, *self._address[2:]
        try:
            for datagram in datagrams:
                self._socket.sendto(datagram, address)
        except OSError as error:
            if not self._has_warned:
                logger.warning(
                    "%s is not reaching %s (%s). Still trying.", self._protocol, self._name, error.strerror
                )
            self._has_warned = True

    def close(self) -> None:
        self._socket.close()
