"""`vulcam live`: the command, its window, its panel and its keys."""
