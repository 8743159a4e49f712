"""Parameters are typed once, in a signature; forms, flags and saved settings derive from it.

@checked
def highpass_filter(rec, window: Annotated[int, Setting("Frames averaged", "frames", ge=3)] = 11)
"""

import functools
import inspect
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import (
    Annotated,
    Any,
    ParamSpec,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from napari_ulm.data.errors import UlmError
from napari_ulm.data.grid import Grid
from napari_ulm.data.recording import Recording

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True)
class Setting:
    """Marks an int, float, bool, str, Path, Literal or tuple parameter as the user's to set."""

    help: str
    unit: str = ""
    ge: float | None = None
    gt: float | None = None
    le: float | None = None
    advanced: bool = False
    """Folded away in the dock."""
    label: str = ""
    """Shown in the dock in place of the parameter's name."""
    suggestions: tuple[str, ...] = ()
    """Usual values of a free-text parameter, such as the shipped models."""


@dataclass(frozen=True)
class Parameter:
    """One setting of one function. `kind` is its type without `| None`, which means automatic."""

    name: str
    kind: Any
    optional: bool
    default: Any
    setting: Setting

    @property
    def required(self) -> bool:
        return self.default is inspect.Parameter.empty

    @functools.cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        limits: Any = Field(ge=self.setting.ge, gt=self.setting.gt, le=self.setting.le)
        kind: Any = Annotated[self.kind, limits]
        return TypeAdapter(kind, config=ConfigDict(allow_inf_nan=False))

    def parse(self, value: Any) -> Any:
        """Return `value`, which may be text, as this parameter's type and within its limits."""
        if value is None and self.optional:
            return None
        if isinstance(value, np.ndarray | np.generic):
            value = value.squeeze().tolist()
        if get_origin(self.kind) is tuple and isinstance(value, int | float | str):
            value = (value,)
        try:
            return self._adapter.validate_python(value)
        except ValidationError as error:
            reason = error.errors()[0]["msg"].replace("Input should", "it should")
            if error.errors()[0]["type"] in ("missing", "too_long"):
                reason = f"it needs {len(get_args(self.kind))} values"
            raise UlmError(f"{self.name} cannot be {value!r}: {reason}.") from None


@functools.cache
def parameters(target: Callable[..., Any]) -> dict[str, Parameter]:
    """Return the parameters of a function or dataclass that carry a `Setting`."""
    hints = get_type_hints(target, include_extras=True)
    found = {}
    for name, declared in inspect.signature(target).parameters.items():
        if get_origin(hints.get(name)) is not Annotated:
            continue
        kind, setting = get_args(hints[name])[:2]
        options = get_args(kind) if get_origin(kind) in (Union, types.UnionType) else (kind,)
        kinds = tuple(option for option in options if option is not type(None))
        optional = len(kinds) < len(options)
        found[name] = Parameter(name, Union[kinds], optional, declared.default, setting)  # noqa: UP007
    return found


def checked(function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a public function so that its settings are parsed before it runs."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        bound = signature.bind(*args, **kwargs)
        for name, parameter in parameters(function).items():
            if name in bound.arguments:
                bound.arguments[name] = parameter.parse(bound.arguments[name])
        for name, value in bound.arguments.items():
            wanted = signature.parameters[name].annotation
            if wanted in (Recording, Grid) and not isinstance(value, wanted):
                raise UlmError(
                    f"{name} must be a ulm.{wanted.__name__}, not {type(value).__name__}."
                )
        return function(*bound.args, **bound.kwargs)

    return call


class CheckedFields:
    """Base of a frozen dataclass of settings: its fields are parsed when it is made."""

    def __post_init__(self) -> None:
        fields: Any = type(self)
        for name, parameter in parameters(fields).items():
            object.__setattr__(self, name, parameter.parse(getattr(self, name)))
