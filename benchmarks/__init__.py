"""Vulcam beside its peers. Run each one as a module, from the repository's root."""
