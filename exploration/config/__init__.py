"""Loading, checking and printing configs.

A config is a frozen yacs `CfgNode` that has a value for every key. `keys/` describes the keys, and `load_config` is the
usual way to get a config.
"""

from exploration.config.keys.key import Key
from exploration.config.loader import config_differences, config_from_text, dump_config, load_config, with_overrides
from exploration.config.plugin_keys import declare_keys

__all__ = [
    "Key",
    "config_differences",
    "config_from_text",
    "declare_keys",
    "dump_config",
    "load_config",
    "with_overrides",
]
