"""The settings of rollouts on Ray."""

import re
from typing import Annotated, Any

from pydantic import Field, ValidationInfo, field_validator

from critswarm.config.values import Count, Section, Share, Text

_ADDRESS = re.compile(r"([\w.-]+|\[[0-9a-fA-F:]+\]):([0-9]{4,5})", re.ASCII)


class RayConfig(Section):
    workers: Annotated[Count, Field(le=4096)] = 0
    address: Text = ""
    gpus: Share = 0.0

    @field_validator("address")
    @classmethod
    def _host_and_port(cls, address: str) -> str:
        if address and not ((found := _ADDRESS.fullmatch(address)) and 1024 <= int(found[2]) <= 65535):
            raise ValueError("expected the head node's host:port, such as head:6379")
        return address

    @field_validator("gpus")
    @classmethod
    def _countable(cls, gpus: float) -> float:
        if 0 < gpus < 0.01:
            raise ValueError("a worker's share of a GPU is 0, or 0.01 at least")
        return gpus

    @field_validator("address", "gpus")
    @classmethod
    def _has_workers(cls, value: Any, info: ValidationInfo) -> Any:
        if value and info.data.get("workers") == 0:
            raise ValueError("it has no effect while ray.workers is 0: set both")
        return value
