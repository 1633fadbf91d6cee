"""The host steps, shared by every backend: from candidate poses to tracked, smoothed people."""
