"""Loading, checking and printing configs.

A config is a frozen yacs `CfgNode` that has a value for every key. `keys/` describes the keys, and `load_config` is the
usual way to get a config.
"""

from exploration.config.loader import config_differences, config_from_text, dump_config, load_config, with_overrides

__all__ = ["config_differences", "config_from_text", "dump_config", "load_config", "with_overrides"]
