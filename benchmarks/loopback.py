"""Ports of this machine to which a benchmark may send OSC and VMC."""

import socket
from contextlib import ExitStack, suppress


def receivers(stack: ExitStack, count: int) -> list[socket.socket]:
    """On consecutive ports, since VMC sends each person to the next. They do not block."""
    while True:
        with ExitStack() as attempt, suppress(OSError, OverflowError):
            sockets = [attempt.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in range(count)]
            for number, each in enumerate(sockets):
                each.bind(("127.0.0.1", sockets[0].getsockname()[1] + number if number else 0))
                each.setblocking(False)
            stack.push(attempt.pop_all())
            return sockets


def address_of(receiver: socket.socket) -> str:
    return "{}:{}".format(*receiver.getsockname())


def has_received(receiver: socket.socket) -> bool:
    """Since the last call."""
    count = 0
    with suppress(BlockingIOError):
        while receiver.recv(65536):
            count += 1
    return count > 0
