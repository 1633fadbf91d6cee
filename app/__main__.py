"""Where the `vulcam` command and `python -m vulcam.app` begin."""

import os
import signal


def start() -> None:
    # Ctrl-C during the imports has nothing to clean up, and as an exception it would print a traceback.
    usual = signal.signal(signal.SIGINT, lambda number, frame: os._exit(128 + number))
    from vulcam.app.cli import main

    signal.signal(signal.SIGINT, usual)
    main()


if __name__ == "__main__":
    start()
