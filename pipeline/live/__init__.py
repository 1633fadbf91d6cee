"""A pipeline that keeps running on a live source, and can be changed and watched while it does."""
