"""Default tiles: one row for each family of GPUs. Only NVIDIA's has been measured."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from vulcam.backends.kernels.attention import AttentionTile
from vulcam.backends.kernels.matrix import MatrixTile

# Threads along x, y and z; each thread's most rows, its columns, and its depth a step.
_STAGED = tuple(
    MatrixTile(*numbers, staged=True)
    for numbers in [
        (16, 16, 1, 10, 1, 8),
        (16, 8, 1, 10, 1, 8),
        (16, 8, 1, 10, 1, 4),
        (8, 16, 1, 10, 1, 8),
        (8, 16, 1, 7, 2, 8),
        (8, 16, 1, 8, 2, 4),
        (4, 32, 1, 8, 1, 8),
        (16, 8, 2, 9, 1, 8),
        (16, 4, 2, 10, 1, 8),
        (8, 8, 2, 9, 2, 8),
        (8, 8, 2, 10, 1, 8),
        (8, 8, 2, 10, 1, 4),
        (4, 16, 2, 4, 1, 8),
        (16, 4, 4, 10, 1, 4),
        (8, 8, 4, 9, 1, 4),
        (8, 4, 4, 10, 1, 8),
        (8, 4, 4, 10, 1, 4),
        (8, 4, 8, 9, 1, 8),
        (4, 8, 8, 5, 1, 4),
        (4, 4, 8, 10, 1, 4),
        (4, 4, 16, 10, 1, 4),
    ]
)
# For products with very few rows, where there is nothing to share.
_FEW_ROWS = tuple(
    MatrixTile(*numbers, staged=False)
    for numbers in [(8, 1, 16, 1, 1, 4), (4, 1, 32, 4, 1, 4), (4, 1, 64, 4, 1, 4), (4, 4, 16, 2, 1, 4)]
)
# For GPUs whose workgroup memory is no faster than their cache.
_DIRECT = tuple(
    MatrixTile(*numbers, staged=False)
    for numbers in [
        (8, 8, 1, 4, 2, 2),
        (8, 8, 1, 4, 1, 2),
        (4, 16, 1, 2, 1, 2),
        (4, 4, 4, 4, 1, 2),
        (4, 1, 16, 1, 1, 2),
    ]
)
# Threads along x and y, and each thread's keys a step. The best come first.
_ATTENTION = tuple(
    AttentionTile(*numbers) for numbers in [(16, 8, 2), (8, 8, 4), (8, 8, 2), (16, 8, 1), (8, 4, 1)]
)


@dataclass(frozen=True, eq=False)
class Vendor:
    pci_ids: tuple[int, ...]
    #: How many groups of 128 lanes a GPU of the family has. WebGPU does not tell. See also `row_for`.
    cores: int
    matrix_tiles: tuple[MatrixTile, ...]
    #: The largest block of outputs for one thread, as rows and columns: up to 3x3 taps, and beyond.
    depthwise_3x3: tuple[int, int]
    depthwise_5x5: tuple[int, int]
    #: They all go through workgroup memory. Without one, attention is two products and a softmax.
    attention_tiles: tuple[AttentionTile, ...] = ()


VENDORS = {
    "nvidia": Vendor((0x10DE,), 132, _STAGED + _FEW_ROWS, (4, 2), (4, 2), _ATTENTION),
    "amd": Vendor((0x1002, 0x1022), 32, _STAGED + _FEW_ROWS, (4, 2), (2, 2), _ATTENTION),
    "intel": Vendor((0x8086,), 8, _STAGED + _FEW_ROWS, (2, 2), (1, 2), _ATTENTION),
    "apple": Vendor((0x106B,), 16, _STAGED + _FEW_ROWS, (2, 2), (2, 2), _ATTENTION),
    "adreno": Vendor((0x5143, 0x4D4F4351), 6, _DIRECT, (2, 2), (1, 2)),
    # Larger depthwise blocks spill registers on Mali.
    "mali": Vendor((0x13B5,), 2, _DIRECT, (1, 1), (1, 1)),
    # Software drivers and unknown GPUs: small shaders that compile quickly and need no barriers.
    "other": Vendor((), 1, (MatrixTile(4, 8, 1, 4, 1, 2, staged=False),), (1, 1), (1, 1)),
}


def vendor_of(adapter_info: Mapping[str, Any]) -> str:
    """Metal gives no PCI id, and names its GPU after the maker."""
    maker = adapter_info["device"].split(" ")[0].lower()
    matches = (
        name for name, row in VENDORS.items() if adapter_info["vendor_id"] in row.pci_ids or name == maker
    )
    return next(matches, "other")


# NVIDIA's cards have from under 20 cores to over 130, and their names tell roughly how many. These are
# typical of GeForce RTX cards since 2020, by the tier in the name: the 60 of an RTX 4060.
_LAPTOP_CORES = {"50": 20, "60": 24, "70": 36, "80": 58, "90": 76}
_DESKTOP_CORES = {"50": 20, "60": 28, "70": 46, "80": 76, "90": 128}
# These have over 100, and take the row as it was measured.
_LARGEST_CARDS = r"\bG?(A100|A800|[BH]\d00)\b|RTX (PRO )?6000 (Ada|Blackwell)|\bL40"
# GTX and MX cards; and all others, such as a T4 or a workstation's.
_SMALL_CORES, _MIDDLING_CORES = 16, 40


def nvidia_cores(name: str) -> int:
    """An estimate of the cores of the NVIDIA card with this name."""
    if re.search(_LARGEST_CARDS, name):
        return VENDORS["nvidia"].cores
    if geforce := re.search(r"RTX \d0([5-9]0)", name):
        return (_LAPTOP_CORES if re.search("Laptop|Max-Q", name) else _DESKTOP_CORES)[geforce[1]]
    return _SMALL_CORES if "GeForce" in name else _MIDDLING_CORES


def row_for(adapter_info: Mapping[str, Any], vendor: str | None = None) -> Vendor:
    """The adapter's row, or that of `vendor`. On an NVIDIA card, NVIDIA's row has that card's cores."""
    own = vendor_of(adapter_info)
    row = VENDORS[vendor or own]
    if own == "nvidia" and vendor in (None, own):
        return _with_cores(row, nvidia_cores(adapter_info["device"]))
    return row


@cache  # Tiles are cached by the identity of their row.
def _with_cores(row: Vendor, cores: int) -> Vendor:
    return replace(row, cores=cores)
