"""Config files and command-line overrides to a checked, frozen yacs node."""

from __future__ import annotations

import copy
import logging
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import yaml
from yacs.config import CfgNode

from exploration.config.defaults import defaults_for
from exploration.config.habitat.reading import is_theirs, read_experiment
from exploration.config.habitat.translation import Translation, translate
from exploration.config.keys import KEYS
from exploration.config.values import checked_value
from exploration.distributed.placement import Placement, find_placement
from mapper.errors import InputError, did_you_mean
from mapper.io.paths import user_path
from mapper.io.yaml_files import parse_yaml, read_yaml_mapping

logger = logging.getLogger(__name__)

MAX_BASE_DEPTH = 20
_SECTIONS = {name[:end] for name in KEYS for end, letter in enumerate(name) if letter == "."}


def shipped_configs() -> dict[str, Path]:
    """By name. An installed package has them inside it, a checkout beside it."""
    package = Path(__file__).parents[1]
    folder = package / "_configs" if (package / "_configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def load_config(name: str | Path, overrides: Sequence[object] = ()) -> CfgNode:
    """The defaults, then the file's bases, then the file (or shipped config), then the KEY VALUE overrides."""
    if translation := translation_of(name, overrides):
        logger.info("%s", translation.report)
        return _resolved(translation.values, own_overrides(overrides))
    return _resolved(_read_with_bases(_find(str(name), Path()), ()), overrides)


def given_keys(name: str | Path, overrides: Sequence[object] = ()) -> frozenset[str]:
    """Return the keys of `load_config(name, overrides)` that a file or an override sets, and that are no defaults."""
    translation = translation_of(name, overrides)
    in_files = translation.values if translation else _read_with_bases(_find(str(name), Path()), ())
    overridden = dict(_checked_entries(dict(_pairs(own_overrides(overrides))), "command line"))
    return frozenset({*in_files, *overridden})


def translation_of(name: str | Path, overrides: Sequence[object] = (), evaluating: bool = False) -> Translation | None:
    """None, unless it is a config of the Habitat era. Overrides may be in its names or in ours."""
    path = _find(str(name), Path())
    if not is_theirs(read_yaml_mapping(path)):
        return None
    theirs = [(key, value) for key, value in _pairs(overrides) if key.upper() not in KEYS]
    own = dict(_checked_entries(dict(_pairs(own_overrides(overrides))), "command line"))
    return translate(read_experiment(path, theirs), own, evaluating, (find_placement() or Placement()).size)


def own_overrides(overrides: Sequence[object]) -> list[object]:
    """Those that are in our names."""
    return [word for pair in _pairs(overrides) if pair[0].upper() in KEYS for word in pair]


def config_from_text(text: str, source: str, overrides: Sequence[object] = ()) -> CfgNode:
    """The reverse of `dump_config`."""
    return _resolved(dict(_checked_entries(parse_yaml(text, source), source)), overrides)


def with_overrides(config: CfgNode, overrides: Sequence[object]) -> CfgNode:
    return _resolved(_flat(config), overrides)


def dump_config(config: CfgNode) -> str:
    return yaml.safe_dump(_nested(_flat(config)), sort_keys=False, allow_unicode=True)


def config_differences(old: CfgNode, new: CfgNode) -> dict[str, tuple[Any, Any]]:
    """The old and the new value of each key that differs."""
    before, after = _flat(old), _flat(new)
    return {name: (before[name], after[name]) for name in KEYS if before[name] != after[name]}


def former_defaults(config: CfgNode, stored: CfgNode) -> dict[str, Any]:
    """Return the keys in which a `stored` run has the default of an earlier release, and `config` today's default.

    The command that started such a run has not changed, so the run goes on with the values that it began with.
    """
    defaults = defaults_for(_flat(config))
    former = {**{name: key.default for name, key in KEYS.items()}, "MAPPER.OCCUPIED_WEIGHT": 2.0}
    kept = {}
    for name, (old, new) in config_differences(stored, config).items():
        is_flat_odometry = name == "MAPPER.POSE" and old == "odometry" and stored.MODE == "flat"  # pointnav_ddppo's
        if new == defaults[name] and (old == former[name] or is_flat_odometry):
            kept[name] = old
    return kept


def value_of(config: CfgNode, name: str) -> Any:
    return reduce(getattr, name.split("."), config)


def _flat(config: CfgNode) -> dict[str, Any]:
    return {name: value_of(config, name) for name in KEYS}


def _nested(values: Mapping[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for name, value in values.items():
        *sections, last = name.split(".")
        reduce(lambda node, section: node.setdefault(section, {}), sections, tree)[last] = copy.copy(value)
    return tree


def _resolved(values: dict[str, Any], overrides: Sequence[object]) -> CfgNode:
    given = dict(values)
    for name, typed in _pairs(overrides):
        given.update(_checked_entries({name: typed}, "command line"))
    config = CfgNode(_nested({**defaults_for(given), **given}))
    config.freeze()
    return config


def _pairs(overrides: Sequence[object]) -> Iterator[tuple[str, object]]:
    words = iter(overrides)
    for word in words:
        name, equals, joined = str(word).partition("=")
        value = joined if equals else next(words, None)
        if value is None:
            raise InputError(f"command line: {name} has no value. Overrides are pairs: KEY VALUE.")
        yield name, value


def _find(name: str, folder: Path, source: str = "") -> Path:
    path, shipped = folder / user_path(name), shipped_configs()
    if path.is_file():
        return path
    if name.removesuffix(".yaml") in shipped:
        return shipped[name.removesuffix(".yaml")]
    raise InputError(
        f"{source}{name} is neither a config file nor a shipped config ({', '.join(shipped)})."
        + did_you_mean(name, shipped)
    )


def _read_with_bases(path: Path, children: tuple[Path, ...]) -> dict[str, Any]:
    if path.resolve() in children:
        raise InputError(f"{path}: it is its own _BASE_, by way of {children[-1]}.")
    if len(children) > MAX_BASE_DEPTH:
        raise InputError(f"{path}: more than {MAX_BASE_DEPTH} levels of _BASE_.")
    content, values = read_yaml_mapping(path), {}
    if is_theirs(content):
        raise InputError(f"{path}: a Habitat config cannot be a _BASE_. `explore config` prints one that can.")
    for name in [name for name in content if name.upper() == "_BASE_"]:
        base = content.pop(name)
        if not isinstance(base, str):
            raise InputError(f"{path}: _BASE_ must be the name of one config.")
        values = _read_with_bases(_find(base, path.parent, f"{path}: _BASE_ "), (*children, path.resolve()))
    own: dict[str, Any] = {}
    for name, value in _checked_entries(content, str(path)):
        if own.setdefault(name, value) != value:
            raise InputError(f"{path}: {name} is given twice, as {own[name]} and as {value}.")
    if not values and not own:  # more likely a failed download or redirect than a wish for the defaults
        raise InputError(f"{path}: it is empty, or sets no key. Give it a key, or a line `_BASE_: frontier`.")
    return {**values, **own}


def _checked_entries(content: Mapping[str, Any], source: str, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for written, typed in content.items():
        name = prefix + written.strip().upper()
        if name in KEYS:
            yield name, checked_value(name, typed, source)
        elif name in _SECTIONS and isinstance(typed, dict):
            yield from _checked_entries(typed, source, f"{name}.")
        elif name in _SECTIONS:
            if typed != "":  # a section whose lines are all commented out
                example = next(key for key in KEYS if key.startswith(f"{name}."))
                raise InputError(f"{source}: {name} is a section. Set one of its keys, such as {example}.")
        else:
            namesakes = [key for key in KEYS if key.endswith(f".{name}")]
            hint = did_you_mean(name, [*KEYS, *sorted(_SECTIONS)])
            hint = f" Did you mean {' or '.join(namesakes)}?" if namesakes else hint
            raise InputError(f"{source}: unknown key {prefix}{written}.{hint}")
