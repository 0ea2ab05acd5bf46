"""The settings of the Tinker back end."""

from typing import Annotated

from pydantic import Field

from critswarm.config.values import Count, Positive, Section, Size


class TinkerConfig(Section):
    concurrency: Size = 64
    max_tokens: Count = 0
    timeout: Annotated[Positive, Field(le=1e6)] = 1800.0
