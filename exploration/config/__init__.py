"""yacs configs: their keys, and the one loader."""

from exploration.config.loader import config_differences, config_from_text, dump_config, load_config, with_overrides

__all__ = ["config_differences", "config_from_text", "dump_config", "load_config", "with_overrides"]
