"""`--cameras`: `vulcam run` and `vulcam live` in metres, from several cameras."""
