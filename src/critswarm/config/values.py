"""The types and ranges that settings are declared with."""

from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


def _no_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("it contains a NUL character")
    return text


MOST_AGENTS = 10_000
MOST_TOKENS = 10**9

T = TypeVar("T")
Text = Annotated[str, AfterValidator(_no_nul)]
Name = Annotated[Text, Field(min_length=1)]
Number = Annotated[T, BeforeValidator(_not_a_flag)]
Count = Annotated[Number[int], Field(ge=0, lt=2**63)]
Size = Annotated[Number[int], Field(ge=1, lt=2**63)]
Agents = Annotated[Size, Field(le=MOST_AGENTS)]
Length = Annotated[Size, Field(le=MOST_TOKENS)]
Weight = Annotated[Number[float], Field(ge=0)]
Positive = Annotated[Number[float], Field(gt=0)]
Share = Annotated[Number[float], Field(ge=0, le=1)]
Probability = Annotated[Number[float], Field(gt=0, lt=1)]
Several = Annotated[
    tuple[T, ...], BeforeValidator(lambda value: value if isinstance(value, list | tuple) else (value,))
]
Choices = Annotated[
    tuple[T, ...],
    Field(min_length=1, max_length=100),
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else (value,)),
    PlainSerializer(lambda values: values[0] if len(values) == 1 else list(values)),
]
"""One value, or a list of them."""


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
