"""Making a checked, frozen config from a file and overrides, and turning it back into text.

Inside this module, a config's values are held in a flat dict by dotted name, such as {"ENV.NUM_ENVS": 8}.
"""

from __future__ import annotations

import copy
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from yacs.config import CfgNode

from exploration.config.defaults import defaults_for
from exploration.config.habitat.reading import is_habitat_config, read_experiment
from exploration.config.habitat.translation import Translation, translate
from exploration.config.hydra_tasks import is_hydra_task, with_hydra_task
from exploration.config.keys import KEYS
from exploration.config.overrides import override_pairs
from exploration.config.plugin_keys import plugin_sections, stored_plugin_values
from exploration.config.values import checked_entries
from exploration.distributed.placement import Placement, find_placement
from mapper.errors import InputError, did_you_mean
from mapper.io.paths import user_path
from mapper.io.yaml_files import parse_yaml, read_yaml_mapping

logger = logging.getLogger(__name__)

MAX_BASE_DEPTH = 20


def load_config(name: str | Path, overrides: Sequence[object] = ()) -> CfgNode:
    """Load a config.

    Each of these replaces the values of those before it: the defaults, the file's `_BASE_` files, the file itself, and
    the overrides. A Habitat config is translated first, and a report on that is logged.

    Args:
        name: The path of a YAML file, the name of a shipped config such as "frontier", or one of habitat-lab's task
            configs, which gets the default agent.
        overrides: Keys and values in turn, such as ["SEED", 1, "ENV.NOISE", "rough"]. A single item "KEY=VALUE" also
            works.

    Returns:
        A frozen node with a value for every key.

    Raises:
        InputError: If the file cannot be found or read, a key is unknown, or a value is not valid.
    """
    if is_hydra_task(str(name)):
        return _build_config({}, with_hydra_task(str(name), overrides, evaluating=False))
    translation = translation_of(name, overrides)
    if translation:
        logger.info("%s", translation.report)
        return _build_config(translation.values, own_overrides(overrides))
    return _build_config(_read_with_bases(_find_config(str(name))), overrides)


def config_from_text(text: str, source: str, overrides: Sequence[object] = ()) -> CfgNode:
    """Return the config that `dump_config` wrote as `text`, with overrides. Error messages call the text `source`."""
    content = parse_yaml(text, source)
    plugin_values = {}
    for section in plugin_sections(content):
        del content[section]
        plugin_values.update(stored_plugin_values(section, parse_yaml(text, source, typed=True)[section], source))
    values = {**dict(checked_entries(content, source)), **plugin_values}
    return _build_config(values, overrides)


def with_overrides(config: CfgNode, overrides: Sequence[object]) -> CfgNode:
    """Return a copy of a config with overrides. No other key changes, even if its default depends on one of them."""
    return _build_config(_values_of(config), overrides)


def dump_config(config: CfgNode) -> str:
    """Return a config as YAML text, with every key."""
    return yaml.safe_dump(_nested(_values_of(config)), sort_keys=False, allow_unicode=True)


def value_of(config: CfgNode, name: str) -> Any:
    """Return the value of the key with a dotted name, such as "MAPPER.ADAM.LR"."""
    value = config
    for part in name.split("."):
        value = getattr(value, part)
    return value


def config_differences(old: CfgNode, new: CfgNode) -> dict[str, tuple[Any, Any]]:
    """Return the old and the new value of each key in which two configs differ, by dotted name.

    A plug-in's key that only one of them has is no difference, since the other one was made without that plug-in.
    """
    old_values = _values_of(old)
    new_values = _values_of(new)
    return {
        name: (value, new_values[name]) for name, value in old_values.items() if new_values.get(name, value) != value
    }


def former_defaults(config: CfgNode, stored: CfgNode) -> dict[str, Any]:
    """Return the keys in which a `stored` run has the default of an earlier release, and `config` today's default.

    The command that started such a run has not changed, so the run goes on with the returned values, which are those
    that it began with.
    """
    present_defaults = defaults_for(_values_of(config))
    # In earlier releases, no default depended on other keys.
    earlier_defaults = {name: key.default for name, key in KEYS.items()}
    earlier_defaults["MAPPER.OCCUPIED_WEIGHT"] = 2.0
    kept = {}
    for name, (stored_value, new_value) in config_differences(stored, config).items():
        # An earlier pointnav_ddppo set this key itself.
        is_flat_odometry = name == "MAPPER.POSE" and stored_value == "odometry" and stored.MODE == "flat"
        was_default = stored_value == earlier_defaults[name] or is_flat_odometry
        if was_default and new_value == present_defaults[name]:
            kept[name] = stored_value
    return kept


def given_keys(name: str | Path, overrides: Sequence[object] = ()) -> frozenset[str]:
    """Return the keys of `load_config(name, overrides)` that a file or an override sets, as opposed to a default."""
    if is_hydra_task(str(name)):
        return frozenset(_checked_overrides(with_hydra_task(str(name), overrides, evaluating=False)))
    translation = translation_of(name, overrides)
    in_files = translation.values if translation else _read_with_bases(_find_config(str(name)))
    return frozenset({*in_files, *_checked_overrides(own_overrides(overrides))})


def translation_of(name: str | Path, overrides: Sequence[object] = (), evaluating: bool = False) -> Translation | None:
    """Return the translation of one of Habitat's yacs configs, or None if `name` is any other config.

    Args:
        name: The path of a YAML file, or the name of a shipped config.
        overrides: Overrides of the Habitat config's settings, of this project's keys, or of both.
        evaluating: Whether to use the evaluation's split of the config's dataset, instead of training's.
    """
    if is_hydra_task(str(name)):
        return None
    path = _find_config(str(name))
    if not is_habitat_config(read_yaml_mapping(path)):
        return None
    habitat_overrides = [(key, value) for key, value in override_pairs(overrides) if key.upper() not in KEYS]
    overridden_keys = _checked_overrides(own_overrides(overrides))
    placement = find_placement() or Placement()
    return translate(read_experiment(path, habitat_overrides), overridden_keys, evaluating, workers=placement.size)


def own_overrides(overrides: Sequence[object]) -> list[object]:
    """Return the overrides that name this project's keys, without those that name a Habitat config's settings."""
    kept: list[object] = []
    for name, value in override_pairs(overrides):
        if name.upper() in KEYS:
            kept += [name, value]
    return kept


def shipped_configs() -> dict[str, Path]:
    """Return the file of each shipped config, by name."""
    package = Path(__file__).parents[1]
    # An installed package has the configs inside it, and a checkout has them beside it.
    folder = package / "_configs" if (package / "_configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def _find_config(name: str, child: Path | None = None) -> Path:
    """Return the file that a name stands for: a path if it exists, or else a shipped config.

    A path is relative to the working folder, or to the file `child` if the name is that file's `_BASE_`.
    """
    path = child.parent / user_path(name) if child else user_path(name)
    if path.is_file():
        return path
    shipped = shipped_configs()
    if name.removesuffix(".yaml") in shipped:
        return shipped[name.removesuffix(".yaml")]
    subject = f"{child}: _BASE_ {name}" if child else name
    raise InputError(
        f"{subject} is neither a config file nor a shipped config ({', '.join(shipped)}).{did_you_mean(name, shipped)}"
    )


def _read_with_bases(path: Path, children: tuple[Path, ...] = ()) -> dict[str, Any]:
    """Return the values that a file and its bases give. `children` is the chain of files that led to this one."""
    if path.resolve() in children:
        raise InputError(f"{path}: it is its own _BASE_, by way of {children[-1]}.")
    if len(children) > MAX_BASE_DEPTH:
        raise InputError(f"{path}: more than {MAX_BASE_DEPTH} levels of _BASE_.")
    content = read_yaml_mapping(path)
    if is_habitat_config(content) or "defaults" in content:
        raise InputError(f"{path}: a Habitat config cannot be a _BASE_. `explore config` prints one that can.")

    inherited: dict[str, Any] = {}
    # Like any other name, _BASE_ may be written in lower case.
    for spelling in [name for name in content if name.upper() == "_BASE_"]:
        base_name = content.pop(spelling)
        if not isinstance(base_name, str):
            raise InputError(f"{path}: _BASE_ must be the name of one config.")
        inherited = _read_with_bases(_find_config(base_name, child=path), (*children, path.resolve()))

    stated: dict[str, Any] = {}
    for name, value in checked_entries(content, str(path)):
        if name in stated and stated[name] != value:
            raise InputError(f"{path}: {name} is given twice, as {stated[name]} and as {value}.")
        stated[name] = value
    if not inherited and not stated:
        # This is more likely a failed download or redirection than a wish for the defaults.
        raise InputError(f"{path}: it is empty, or sets no key. Give it a key, or a line `_BASE_: frontier`.")
    return {**inherited, **stated}


def _checked_overrides(overrides: Sequence[object]) -> dict[str, Any]:
    """Return the values that overrides give. If a key is overridden twice, the later value wins."""
    values: dict[str, Any] = {}
    for name, raw in override_pairs(overrides):
        values.update(checked_entries({name: raw}, "command line"))
    return values


def _build_config(values: Mapping[str, Any], overrides: Sequence[object]) -> CfgNode:
    """Return a frozen config of the defaults, then `values`, and then the overrides."""
    given = {**values, **_checked_overrides(overrides)}
    config = CfgNode(_nested({**defaults_for(given), **given}))
    config.freeze()
    return config


def _values_of(config: CfgNode, prefix: str = "") -> dict[str, Any]:
    values = {}
    for name, entry in config.items():
        if isinstance(entry, CfgNode):
            values.update(_values_of(entry, f"{prefix}{name}."))
        else:
            values[prefix + name] = entry
    return values


def _nested(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return values by dotted name as nested dicts. Lists are copied, so that no two configs share one."""
    root: dict[str, Any] = {}
    for name, value in values.items():
        *sections, key = name.split(".")
        node = root
        for section in sections:
            node = node.setdefault(section, {})
        node[key] = copy.copy(value)
    return root
