"""Layer presets, files and `key=value` overrides into one checked config."""

import difflib
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from critswarm.config.checks import check
from critswarm.config.schema import Config
from critswarm.errors import UserError
from critswarm.textfile import read_text

FORMAT = 1
PRESETS = Path(__file__).parent / "presets"

Flat = dict[str, Any]
"""Values by dotted key."""


def load_config(layers: Sequence[str] = (), base: Config | None = None) -> Config:
    """Apply `layers` from left to right over `base`, or over the nano preset."""
    values = flatten(base) if base else _read(PRESETS / "nano.toml")
    for layer in layers:
        for key, value in _layer(layer, values).items():
            if key not in values:
                raise UserError(f"unknown setting {key}. The nearest valid one is {_nearest(key, values)}")
            values[key] = value
    config = _validate(values)
    check(config)
    return config


def flatten(config: Config) -> Flat:
    return dict(_leaves(config.model_dump(mode="json")))


def to_toml(config: Config) -> str:
    return tomli_w.dumps({"format": FORMAT, **config.model_dump(mode="json")})


def _layer(layer: str, current: Flat) -> Flat:
    presets = sorted(path.stem for path in PRESETS.glob("*.toml"))
    if layer in presets:
        return _read(PRESETS / f"{layer}.toml")
    key, equals, text = layer.partition("=")
    if equals and (key.strip() in current or not _is_file(layer)):
        return {key.strip(): _value(text.strip(), current.get(key.strip()))}
    if _is_file(layer):
        return _read(Path(layer))
    raise UserError(f"{layer} is not a file, a key=value pair or a preset ({', '.join(presets)})")


def _is_file(name: str) -> bool:
    try:
        return Path(name).is_file()
    except OSError:
        return False


def _value(text: str, current: Any) -> Any:
    """TOML where it parses, but a setting that holds text keeps it: a corpus may be called `1984`."""
    if isinstance(current, str) and not text.startswith(('"', "'", "[")):
        return text
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def _read(path: Path) -> Flat:
    try:
        values = dict(_leaves(tomllib.loads(read_text(path))))
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not valid TOML: {error}") from error
    version = values.pop("format", FORMAT)
    if version != FORMAT:
        raise UserError(f"{path} has config format {version}, and this critswarm reads format {FORMAT}")
    return values


def _leaves(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _nearest(key: str, valid: Flat) -> str:
    def likeness(candidate: str) -> float:
        # The last part counts on its own too, so that `agents` and `task.agents` find `swarm.agents`.
        pairs = ((key, candidate), (key.rpartition(".")[2], candidate.rpartition(".")[2]))
        return sum(difflib.SequenceMatcher(None, a.lower(), b).ratio() for a, b in pairs)

    return max(valid, key=likeness)


def _validate(values: Flat) -> Config:
    nested: dict[str, Any] = {}
    for key, value in values.items():
        section, _, name = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[name] = value
    try:
        return Config.model_validate(nested)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(part for part in first["loc"] if isinstance(part, str))
        cause = "it needs more values" if first["type"] == "missing" else first["msg"]
        cause = cause.removeprefix("Value error, ")
        raise UserError(f"{key} = {values[key]!r}: {cause[0].lower()}{cause[1:]}") from error
