"""A virtual X11 screen, with a keyboard, a mouse and screenshots."""

import ctypes
import os
import shutil
import struct
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest

from tests.support.waiting import eventually

SIZE = (960, 600)
_SELECTION_NOTIFY, _CLIENT_MESSAGE = 31, 33  # X11's kinds of event


class Desktop:
    def __init__(self, folder):
        if not (shutil.which("Xvfb") and shutil.which("xdotool")):
            pytest.skip("they need Xvfb and xdotool (on Linux, install both)")
        self._screen = folder / "Xvfb_screen0"
        options = f"-displayfd 1 -nolisten tcp -noreset -screen 0 {SIZE[0]}x{SIZE[1]}x24 -fbdir".split()
        self._server = subprocess.Popen(["Xvfb", *options, folder], stdout=subprocess.PIPE)
        self.variables = {"DISPLAY": f":{int(self._server.stdout.readline())}", "XDG_SESSION_TYPE": "x11"}

    def close(self):
        self._server.terminate()
        self._server.communicate()

    def do(self, *words):
        command = ["xdotool", *map(str, words)]
        return subprocess.run(command, env=os.environ | self.variables, capture_output=True, text=True).stdout

    def window(self, size):
        """Wait for Vulcam's window, focus it, and give it `size` in the top left corner."""
        window = eventually(lambda: self.do("search", "--onlyvisible", "--name", "^Vulcam").strip())
        eventually(lambda: self.screenshot().any())
        self.do("windowmove", window, 0, 0, "windowsize", window, *size, "windowfocus", window)
        return window

    def ask_to_close(self, window):
        """What a window manager sends for a click on the close button. Debian's xdotool is too old for it."""
        with self._connection() as (_, _, atom, send):
            send(window, _CLIENT_MESSAGE, "Lil", atom("WM_PROTOCOLS"), 32, atom("WM_DELETE_WINDOW"))

    def drop(self, window, *paths):
        """The last step of a file manager's drag and drop, in which it hands over the paths."""
        uris = "".join(f"{path.as_uri()}\r\n" for path in paths).encode()
        with self._connection() as (x11, display, atom, send):
            selection, kind = atom("XdndSelection"), atom("text/uri-list")
            x11.XChangeProperty(
                display, *map(ctypes.c_ulong, (int(window), selection, kind)), 8, 0, uris, len(uris)
            )
            send(window, _SELECTION_NOTIFY, "LLL", selection, kind, selection)

    @contextmanager
    def _connection(self):
        x11 = ctypes.CDLL("libX11.so.6")
        x11.XOpenDisplay.restype = ctypes.c_void_p
        display = ctypes.c_void_p(x11.XOpenDisplay(self.variables["DISPLAY"].encode()))

        def send(window, kind, layout, *fields):
            event = struct.pack(f"iLiPL{layout}", kind, 0, 1, 0, int(window), *fields).ljust(192, b"\0")
            x11.XSendEvent(display, ctypes.c_ulong(int(window)), 0, ctypes.c_long(0), event)

        yield x11, display, lambda name: x11.XInternAtom(display, name.encode(), 0), send
        x11.XCloseDisplay(display)

    def screenshot(self):
        """BGR. The screen's file ends with its pixels."""
        content = np.fromfile(self._screen, np.uint8)
        return content[-SIZE[0] * SIZE[1] * 4 :].reshape(SIZE[1], SIZE[0], 4)[..., :3]
