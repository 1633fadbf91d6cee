"""Finding what must be hidden."""
