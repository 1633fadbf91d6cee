"""`python -m vulcam.app` is the `vulcam` command."""

from vulcam.app.cli import main

main()
