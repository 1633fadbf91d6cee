"""The table of operators, and what their signatures say."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from inspect import Parameter, Signature, signature
from typing import Any, Literal, TypeVar, get_args, get_origin

from vulcam.backends.values.value import Value
from vulcam.models.graph import Array

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Operator:
    function: Callable[..., Any]
    limits: str  # for the docs: what the signature cannot say

    @cached_property
    def signature(self) -> Signature:
        return signature(self.function)

    @cached_property
    def inputs(self) -> list[Parameter]:
        return [each for each in self.signature.parameters.values() if each.kind != each.KEYWORD_ONLY]

    @cached_property
    def attributes(self) -> dict[str, tuple[Any, ...]]:
        """The values that each attribute may have; none are listed where any will do."""
        return {
            name: get_args(each.annotation) if get_origin(each.annotation) is Literal else ()
            for name, each in self.signature.parameters.items()
            if each.kind == each.KEYWORD_ONLY and name not in ("output", "outputs")
        }

    @property
    def has_one_output(self) -> bool:
        return self.signature.return_annotation is Value

    def takes_input(self, position: int) -> bool:
        return position < len(self.inputs) or self.inputs[-1].kind == Parameter.VAR_POSITIONAL

    def needs_constant(self, position: int) -> bool:
        return position < len(self.inputs) and self.inputs[position].annotation in (Array, Array | None)


OPERATORS: dict[str, Operator] = {}


def operator(*names: str, limits: str = "") -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        OPERATORS.update(dict.fromkeys(names, Operator(function, limits)))
        return function

    return register
