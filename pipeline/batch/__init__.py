"""Many files in one run: finding them, naming their outputs, and resuming after an interruption."""
