"""`Worker.run` against other inference engines: `python -m benchmarks.engine --help`."""
