from dataclasses import replace
from unittest.mock import patch

import pytest

from vulcam.backends.kernels.vendors import VENDORS


@pytest.fixture(scope="module", autouse=True)
def _small_tiles_on_software():
    """A smaller tile compiles in half the time. Known GPUs keep theirs, and test_tiles.py runs them all."""
    row = VENDORS["other"]
    tiles = tuple(replace(tile, rows=2, depth=1) for tile in row.matrix_tiles)
    with patch.dict(VENDORS, other=replace(row, matrix_tiles=tiles)):
        yield
