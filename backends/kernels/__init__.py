"""The shaders that the engine dispatches, each with its configuration."""
