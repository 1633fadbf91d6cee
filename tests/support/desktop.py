"""A virtual X11 screen, with a keyboard, a mouse and screenshots."""

import ctypes
import os
import shutil
import struct
import subprocess

import numpy as np
import pytest

from tests.support.waiting import eventually

SIZE = (960, 600)


class Desktop:
    def __init__(self, folder):
        if not (shutil.which("Xvfb") and shutil.which("xdotool")):
            pytest.skip("Xvfb and xdotool are not installed")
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
        x11 = ctypes.CDLL("libX11.so.6")
        x11.XOpenDisplay.restype = ctypes.c_void_p
        display = ctypes.c_void_p(x11.XOpenDisplay(self.variables["DISPLAY"].encode()))
        kind, request = (x11.XInternAtom(display, name, 0) for name in (b"WM_PROTOCOLS", b"WM_DELETE_WINDOW"))
        client_message = struct.pack("iLiPLLil", 33, 0, 1, 0, int(window), kind, 32, request).ljust(
            192, b"\0"
        )
        x11.XSendEvent(display, ctypes.c_ulong(int(window)), 0, ctypes.c_long(0), client_message)
        x11.XCloseDisplay(display)

    def screenshot(self):
        """BGR. The screen's file ends with its pixels."""
        content = np.fromfile(self._screen, np.uint8)
        return content[-SIZE[0] * SIZE[1] * 4 :].reshape(SIZE[1], SIZE[0], 4)[..., :3]
