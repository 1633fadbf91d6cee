"""How far apart files of one scene start, by their sound."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

import av
import numpy as np

from vulcam.errors import SourceError
from vulcam.models.vectors import Array
from vulcam.pipeline.sources.ffmpeg import open_media

_RATE = 8000  # samples a second: enough for speech, steps and claps, and for a hundredth of a frame
_SECONDS = 120  # of each file
_BANDS = 512  # of 8 Hz each
_ECHO = _RATE // 5  # A room's echoes give lesser peaks within this many samples of the true one.
_CLEAR = 1.5  # times any other peak. A steady beat gives several that are alike.
_AGREEMENT = 6.0  # standard deviations. By chance, the best of a million lags has about 5.
_LEAST_OVERLAP = _RATE // 2


def sound_offsets(paths: Sequence[str | os.PathLike[str]]) -> list[float | None]:
    """Seconds to add to each file's timestamps to get the first file's.

    None for a file that has no sound, or none that clearly matches the first's or that of one which does.
    """
    sounds = [_read(Path(path)) for path in paths]
    offsets: list[float | None] = [0.0] + [None] * (len(paths) - 1)
    aligned = [(sounds[0], 0.0)]
    for reference, known in aligned:  # It grows as files are aligned.
        for number, sound in enumerate(sounds):
            if reference and sound and offsets[number] is None:
                lag = _lag(reference[1], sound[1])
                if lag is not None:
                    offsets[number] = offset = known + reference[0] - sound[0] + lag
                    aligned.append((sound, offset))
    return offsets


def _read(path: Path) -> tuple[float, Array] | None:
    """The time of the first sample on the file's clock, and the samples in mono, whitened."""
    if not path.is_file():  # A pipe can be read only once.
        return None
    samples, start, end = np.zeros(_SECONDS * _RATE), math.nan, 0
    try:
        with open_media(path) as container:
            if not container.streams.audio or not container.streams.audio[0].codec_context:
                return None
            resampler = av.AudioResampler("dbl", "mono", _RATE)
            for decoded in container.decode(audio=0):
                for frame in resampler.resample(decoded):
                    start = (frame.time or 0.0) if math.isnan(start) else start
                    # Times are rounded, so they count only where a recording has dropped some sound.
                    stated = round(((frame.time or 0.0) - start) * _RATE)
                    at = stated if stated > end + _RATE // 100 else end
                    part = frame.to_ndarray()[0, : max(len(samples) - at, 0)]
                    samples[at : at + len(part)] = part
                    end = at + len(part)
                if end >= len(samples):
                    break
    except (av.FFmpegError, SourceError, ValueError):  # What was read serves; the video's reader reports.
        pass
    samples = np.nan_to_num(samples[:end], posinf=0, neginf=0)
    return (start, _whitened(samples)) if len(samples) > _LEAST_OVERLAP and np.ptp(samples) else None


def _lag(first: Array, second: Array) -> float | None:
    """Seconds into `first` at which `second` begins: the peak of their cross-correlation, if it is clear."""
    size = 1 << (len(first) + len(second)).bit_length()
    lags = np.arange(_LEAST_OVERLAP - len(second), len(first) - _LEAST_OVERLAP)
    strength = np.abs(np.fft.irfft(np.fft.rfft(first, size) * np.fft.rfft(second, size).conj(), size))[lags]
    best = lags[strength.argmax()]
    others = strength[np.abs(lags - best) > _ECHO]
    # Any two knocks give a clear peak. Only the same sound agrees in sign, sample after sample.
    a, b = first[max(best, 0) :], second[max(-best, 0) :]
    products = a[: len(b)] * b[: len(a)]
    agrees = abs(products.sum()) > _AGREEMENT * np.linalg.norm(products)
    return float(best / _RATE) if agrees and others.size and strength.max() > _CLEAR * others.max() else None


def _whitened(samples: Array) -> Array:
    """With every pitch made about as loud, so that neither a hum nor a microphone's tone counts."""
    size = 1 << len(samples).bit_length()
    spectrum = np.fft.rfft(samples, size)[:-1].reshape(_BANDS, -1)
    levels = np.sqrt(np.mean(np.abs(spectrum) ** 2, axis=1, keepdims=True))
    # A band that the encoder has emptied is not raised.
    whitened = np.fft.irfft((spectrum / np.maximum(levels, np.median(levels))).ravel(), size)
    return np.asarray(whitened[: len(samples)], np.float64)
