"""The command line and the window: no logic that a library user would want."""
