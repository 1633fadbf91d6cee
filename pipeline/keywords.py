"""Shows editors, type checkers and `help()` the keywords of a method that takes `**settings`."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import signature
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from vulcam.pipeline.settings import Names, Settings

P = ParamSpec("P")
Owner = TypeVar("Owner")
R = TypeVar("R")


@dataclass(frozen=True, kw_only=True)
class Keywords(Settings):
    """Only its signature is used."""

    effects: Names = ()


def takes(
    arguments: Callable[P, object],
) -> Callable[[Callable[Concatenate[Owner, ...], R]], Callable[Concatenate[Owner, P], R]]:
    """Give a method the parameters of a dataclass."""

    def signed(method: Callable[Concatenate[Owner, ...], R]) -> Callable[Concatenate[Owner, P], R]:
        own = signature(method)
        parameters = [own.parameters["self"], *signature(arguments).parameters.values()]
        cast(Any, method).__signature__ = own.replace(parameters=parameters)
        return method

    return signed
