"""What a network is: import, graph passes, model cards and the catalogue."""
