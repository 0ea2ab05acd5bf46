"""Layer presets, files and `key=value` overrides into one checked config."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from critswarm.config.checks import check
from critswarm.config.paths import found_in
from critswarm.config.schema import Config
from critswarm.errors import UserError
from critswarm.textfile import MB, check_nesting, read_text, too_deep

FORMAT = 1
PRESETS = Path(__file__).parent / "presets"
# The time that TOML takes to parse grows with the square of a dotted key's length.
_MOST_BYTES, _LONGEST_LINE = MB // 10, 4000

Flat = dict[str, Any]
"""Values by dotted key."""
Layer = str | os.PathLike[str] | Mapping[str, Any]


def load_config(layers: Sequence[Layer] = (), base: Config | None = None) -> Config:
    """Apply `layers` from left to right over `base`, or over the nano preset."""
    values = flatten(base or validated(_read(PRESETS / "nano.toml")))
    config = validated(values | read_layers(layers, values))
    check(config)
    return config


def read_layers(layers: Sequence[Layer], base: Flat) -> Flat:
    """The settings that the layers name, with their last values."""
    values: Flat = {}
    for layer in layers:
        for key, value in _layer(layer, base).items():
            if key not in base:
                nearest = _nearest(key[:100], base)
                raise UserError(f"unknown setting {key[:100]}. The nearest valid one is {nearest}")
            values[key] = value
    return values


def read_stored(path: Path) -> Config:
    """A config that `to_toml` wrote. No preset has a say in it, so it means the same in every release."""
    values = _read(path)
    try:
        return validated(values)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def changed(config: Config, values: Flat) -> Config:
    """The config with other values, which are checked one by one but not against each other."""
    return validated(flatten(config) | values)


def flatten(config: Config) -> Flat:
    return dict(leaves(config.model_dump(mode="json")))


def to_toml(config: Config) -> str:
    return tomli_w.dumps({"format": FORMAT, **config.model_dump(mode="json")})


def _layer(layer: Layer, current: Flat) -> Flat:
    if isinstance(layer, Mapping):
        return {key: os.fspath(v) if isinstance(v, os.PathLike) else v for key, v in leaves(layer)}
    if not isinstance(layer, str):
        return _file(Path(layer))
    presets = sorted(path.stem for path in PRESETS.glob("*.toml"))
    if layer in presets:
        return _read(PRESETS / f"{layer}.toml")
    key, equals, text = layer.partition("=")
    if equals and (key.strip() in current or not _is_file(layer)):
        return {key.strip(): _value(text.strip(), current.get(key.strip()))}
    if _is_file(layer):
        return _file(Path(layer))
    raise UserError(f"{layer} is not a file, a key=value pair or a preset ({', '.join(presets)})")


def _is_file(name: str) -> bool:
    return os.path.exists(name) and not os.path.isdir(name)  # noqa: PTH110, PTH112


def _value(text: str, current: Any) -> Any:
    """TOML where it parses, but a setting that holds text keeps it: a corpus may be called `1984`."""
    if isinstance(current, str) and not text.startswith(('"', "'", "[")):
        return text
    try:
        return _parse(f"value = {text}")["value"]
    except UserError:
        # A shell strips the quotes from ["flood","hub"].
        words = isinstance(current, list) and re.fullmatch(r"\[\s*[a-zA-Z][\w\s,]*\]", text)
        return re.findall(r"\w+", text) if words else text


def _file(path: Path) -> Flat:
    values = _read(path)
    with suppress(UserError):  # A whole config also settles the settings that are newer than it is.
        values = flatten(validated(values))
    # A run's own config keeps its paths as they were typed, relative to the working directory.
    return values if (path.parent / "run.json").exists() else values | found_in(path.parent, values)


def _read(path: Path) -> Flat:
    return dict(leaves(read_toml(path)))


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path, _MOST_BYTES)
    try:
        table = _parse(text)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    if (version := table.pop("format", FORMAT)) != FORMAT:
        raise UserError(f"{path} has config format {version!r}, and this critswarm reads format {FORMAT}")
    return table


def _parse(text: str) -> dict[str, Any]:
    for number, line in enumerate(text.split("\n"), 1):
        if len(line) > _LONGEST_LINE:
            raise UserError(f"line {number} is over the limit of {_LONGEST_LINE:,} characters")
    try:
        table = tomllib.loads(text)
    except ValueError as error:
        hint = ". A path with backslashes needs single quotes" * ("\\" in text)
        raise UserError(f"not valid TOML: {error}{hint}") from None
    except RecursionError:
        raise too_deep() from None
    check_nesting(table)
    return table


def leaves(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        if isinstance(value, Mapping):
            yield from leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _nearest(key: str, valid: Flat) -> str:
    def likeness(candidate: str) -> float:
        # The last part counts on its own too, so that `degree` and `task.degree` find `swarm.degree`.
        pairs = ((key, candidate), (key.rpartition(".")[2], candidate.rpartition(".")[2]))
        return sum(difflib.SequenceMatcher(None, a.lower(), b).ratio() for a, b in pairs)

    return max(valid, key=likeness)


def validated(values: Flat) -> Config:
    nested: dict[str, Any] = {}
    for key, value in sorted(values.items()):
        section, _, name = key.rpartition(".")
        if isinstance(table := nested.setdefault(section, {}) if section else nested, dict):
            table[name] = value
    try:
        return Config.model_validate(nested)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(part for part in first["loc"] if isinstance(part, str))
        if first["type"] == "extra_forbidden":
            raise UserError(f"unknown setting {key}. A newer critswarm may have written it") from error
        if key not in values:
            raise UserError(f"{key} is missing or malformed") from error
        cause = "it needs more values" if first["type"] == "missing" else first["msg"]
        cause = cause.removeprefix("Value error, ")
        raise UserError(f"{key} = {values[key]!r:.200}: {cause[0].lower()}{cause[1:]}") from error
