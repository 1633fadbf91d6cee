"""The joints that the settings `angle` and `count` name. The command line reads this, so it stays light."""

from collections.abc import Iterable
from numbers import Real
from typing import NamedTuple

from vulcam.errors import UsageError


class CountSpec(NamedTuple):
    """A joint whose repetitions are counted, with its thresholds in degrees if any were given."""

    joint: str
    low: float | None = None
    high: float | None = None

    def __str__(self) -> str:
        return self.joint if self.low is None else f"{self.joint}:{self.low:g}:{self.high:g}"


def check_thresholds(low: float, high: float) -> None:
    if not (all(isinstance(each, Real) for each in (low, high)) and 0 < low < high < 180):
        raise UsageError(
            f"A counter needs a low and a higher angle between 0 and 180, not {low!r} and {high!r}."
        )


def count_spec(text: str) -> CountSpec:
    """For JOINT or JOINT:LOW:HIGH."""
    joint, *thresholds = text.split(":")
    if joint == "all":
        raise UsageError("--count takes one joint, such as left_knee. Repeat it for more.")
    if not thresholds:
        return CountSpec(joint)
    try:
        low, high = map(float, thresholds)
    except ValueError:
        raise UsageError(
            f"--count takes JOINT or JOINT:LOW:HIGH, such as left_knee:100:150, not {text!r}."
        ) from None
    check_thresholds(low, high)
    return CountSpec(joint, low, high)


def parse_angles(given: object) -> tuple[str, ...]:
    """The value of the setting `angle`, from one name or several."""
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(name, str) and name for name in names):
        raise UsageError(f"A joint is given by its name, such as left_knee, not as {given!r}.")
    return tuple(dict.fromkeys(map(str, names)))


def parse_counts(given: object) -> tuple[str, ...]:
    """The value of the setting `count`, from one text or several."""
    return tuple(dict.fromkeys(str(count_spec(text)) for text in parse_angles(given)))


def count_specs(counts: Iterable[str]) -> dict[str, CountSpec]:
    """By the joint's name. A joint's second pair of thresholds stands under JOINT:LOW:HIGH."""
    specs: dict[str, CountSpec] = {}
    for spec in sorted(map(count_spec, counts), key=lambda spec: spec.low is not None):
        specs[str(spec) if spec.joint in specs else spec.joint] = spec
    return specs


def named_joints(angles: Iterable[str], counts: Iterable[str]) -> tuple[str, ...]:
    """The joints of both settings, each once."""
    return tuple(dict.fromkeys([*angles, *(count_spec(text).joint for text in counts)]))
