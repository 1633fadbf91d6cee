"""An OSC receiver on loopback."""

import socket

from pythonosc.osc_message import OscMessage


class Receiver(socket.socket):
    def __init__(self):
        super().__init__(socket.AF_INET, socket.SOCK_DGRAM)
        self.bind(("127.0.0.1", 0))
        self.settimeout(60)
        self.address = f"127.0.0.1:{self.getsockname()[1]}"

    def message(self):
        return OscMessage(self.recv(65536))
