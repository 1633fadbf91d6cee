"""What the camera did between two frames: it stood still, it turned, or there was a cut."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from vulcam.models.detections import Floats
from vulcam.pipeline.tracking.thumbnail import Thumbnail

_BLANK_CONTRAST = 4.0  # levels: a frame with less, as in a flash or a fade, shows nothing to compare
_CHANGE, _LEAST_CHANGE = 0.2, 4.0  # a pixel has changed from this share of the contrast, and these levels
_STILL_SHARE = 0.25  # of the pixels: where fewer have changed, only things in the picture have moved
_CUT_SHARE = 0.5  # a cut changes more than this
_MAJORITY = 2.0  # a shift is the camera's if it matches this many pixels for each that it spoils
_SAME_LAYOUT, _SAME_DETAIL = 0.6, 0.2  # either correlation shows that two frames are of one shot
_BAR_LEVELS = 3.0  # by which compression makes a bar uneven
_LEAST_PICTURE = 0.2  # the share of a frame that its bars leave
_LEAST_SIDE = 8  # pixels of a thumbnail


class CameraMove(NamedTuple):
    is_cut: bool = False
    shift: complex = 0j  # by how many pixels the background has moved, as x + iy


class CameraWatcher:
    """Compares each frame of a stream with the last one that showed anything."""

    def __init__(self) -> None:
        self._last: Thumbnail | None = None
        self._spectrum: tuple[np.ndarray, object] | None = None  # of the last, if needed, and its shape

    def see(self, now: Thumbnail) -> CameraMove:
        if now.contrast < _BLANK_CONTRAST or min(now.grey.shape) < _LEAST_SIDE:
            return CameraMove()
        last, spectrum, self._last, self._spectrum = self._last, self._spectrum, now, None
        if last is None or last.grey.shape != now.grey.shape:
            return CameraMove()
        level = max(_CHANGE * min(last.contrast, now.contrast), _LEAST_CHANGE)
        is_changed = np.abs(now.grey - last.grey) > level
        if (changed := _share(is_changed)) < _STILL_SHARE * _LEAST_PICTURE:
            return CameraMove()
        grey, last_grey = _without_bars(now.grey, last.grey)
        if grey.shape != now.grey.shape:
            level = max(_CHANGE * float(min(grey.std(), last_grey.std())), _LEAST_CHANGE)
            is_changed = np.abs(grey - last_grey) > level
            changed = _share(is_changed)
        if changed < _STILL_SHARE:
            return CameraMove()
        self._spectrum = _spectrum(grey), grey.shape
        known = spectrum[0] if spectrum and spectrum[1] == grey.shape else _spectrum(last_grey)
        shift = _best_shift(known, self._spectrum[0], grey.shape)
        before, after = _overlapping(last_grey, -shift), _overlapping(grey, shift)
        is_left, is_changed = np.abs(after - before) > level, _overlapping(is_changed, shift)
        if min(changed, _share(is_left)) > _CUT_SHARE and not (
            _are_alike(before, after) or _are_alike(last_grey, grey)
        ):
            return CameraMove(is_cut=True)
        is_the_cameras = _share(is_changed > is_left) > _MAJORITY * _share(is_left > is_changed)
        return CameraMove(shift=shift * now.step if is_the_cameras else 0j)


def _without_bars(now: Floats, last: Floats) -> tuple[Floats, Floats]:
    """Less the plain bars that both have on two sides, as around an upright video in a wide frame."""
    colour = float(now[0, 0])
    if max(abs(colour - each) for each in (now[-1, -1], last[0, 0], last[-1, -1])) > _BAR_LEVELS:
        return now, last
    is_picture = np.maximum(np.abs(now - colour), np.abs(last - colour)) > _BAR_LEVELS
    (rows,), (columns,) = is_picture.any(axis=1).nonzero(), is_picture.any(axis=0).nonzero()
    top, left = min(rows[0], len(now) - 1 - rows[-1]), min(columns[0], now.shape[1] - 1 - columns[-1])
    # A picture reaches two sides of its frame. Something that reaches none stands before a plain wall.
    inner = np.s_[top : len(now) - top, left : now.shape[1] - left]
    is_framed = min(top, left) == 0 and now[inner].size >= _LEAST_PICTURE * now.size
    return (now[inner], last[inner]) if is_framed and min(now[inner].shape) >= _LEAST_SIDE else (now, last)


def _share(is_so: np.ndarray) -> float:
    return int(np.count_nonzero(is_so)) / is_so.size


def _spectrum(grey: Floats) -> np.ndarray:
    return np.fft.rfft2((grey - grey.sum() / grey.size) * _taper(grey.shape))


@lru_cache(8)
def _taper(shape: tuple[int, ...]) -> Floats:
    """Fades a picture's borders, which stay in place when the camera turns."""
    return np.outer(*(np.minimum(3 * np.hanning(side), 1) for side in shape)).astype(np.float32)


def _best_shift(before: np.ndarray, now: np.ndarray, shape: tuple[int, ...]) -> complex:
    """Phase correlation. It is not whitened fully, since a thumbnail's finest detail is mostly aliasing."""
    cross = now * before.conj()
    scores = np.fft.irfft2(cross * (np.abs(cross) + 1) ** -0.75, shape)
    row, column = divmod(int(scores.argmax()), shape[1])
    return complex(_peak(scores[row], column), _peak(scores[:, column], row))


def _peak(scores: Floats, at: int) -> float:
    """The top of a parabola through the best score and its neighbours. The far half stands for negatives."""
    before, best, after = scores.take([at - 1, at, at + 1], mode="wrap").tolist()
    offset: float = (after - before) / (2 * (2 * best - before - after) + 1e-9)
    return at + offset - len(scores) * (2 * at > len(scores))


def _overlapping(picture: np.ndarray, shift: complex) -> np.ndarray:
    """The part that was in view before its content moved by `shift`."""
    x, y = round(shift.real), round(shift.imag)
    return picture[max(y, 0) : len(picture) + min(y, 0), max(x, 0) : picture.shape[1] + min(x, 0)]


def _are_alike(before: Floats, now: Floats) -> bool:
    """Correlations ignore brightness and contrast, so a flash or a change of exposure makes no difference."""
    pair = np.array([before, now])
    pair = pair[:, :-1] + pair[:, 1:]
    pair = pair[..., :-1] + pair[..., 1:]
    if _correlation(pair.reshape(2, -1)) > _SAME_LAYOUT:
        return True
    edges = pair[:, 2:] - pair[:, :-2], pair[..., 2:] - pair[..., :-2]
    # The root keeps a few strong edges, which may line up by chance, from outweighing all others.
    detail = np.hstack([each.reshape(2, -1) for each in edges])
    return _correlation(detail / np.sqrt(np.abs(detail) + 1)) > _SAME_DETAIL


def _correlation(pair: Floats) -> float:
    centred = pair - pair.mean(axis=1, keepdims=True)
    (first, both), (_, second) = (centred @ centred.T).tolist()
    return float(both / ((first * second) ** 0.5 + 1e-9))
