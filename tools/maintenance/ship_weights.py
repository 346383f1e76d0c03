"""Put a run's latest weights into the package, under the name of the shipped config that they were trained from."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

from exploration.builders.stored import SHIPPED_WEIGHTS
from exploration.config import config_differences, config_from_text, dump_config, load_config
from exploration.config.keys import KEYS
from exploration.runtime.checkpoints import load_checkpoint

#: These describe the machine and not the agent, so a run may differ from the shipped config in them.
MACHINE_KEYS = {"THREADS", "DEVICE"}
#: Training runs no search, so these keys have no bearing on the weights. The shipped config's values are stored.
SEARCH_KEYS = {key for key in KEYS if key.startswith("LOOKAHEAD.")}
#: The layout predictor runs only when a policy asks, and none does in training.
LAYOUT_KEYS = {"MAPPER.ANTICIPATE_EVERY"}


def ship(run: Path, name: str) -> None:
    """Save the run's weights as those of the config `name`. Refuse a run that was trained with other settings."""
    checkpoint = load_checkpoint(run)
    trained_with = config_from_text(checkpoint.config_text, str(run))
    config = load_config(name)
    free_keys = MACHINE_KEYS | SEARCH_KEYS | (LAYOUT_KEYS if config.MAPPER.ANTICIPATOR == "layout" else set())
    changed = sorted(config_differences(config, trained_with).keys() - free_keys)
    if changed:
        raise SystemExit(f"{run} was not trained with {name} as it is shipped: {', '.join(changed)} differ.")
    # The optimisers' state is left out, since it is needed only to resume the run.
    shipped = replace(
        checkpoint,
        path=SHIPPED_WEIGHTS / f"{name}.pt",
        config_text=dump_config(config),
        training={"steps": checkpoint.training["steps"]},
    )
    shipped.save()
    print(f"{shipped.path}: {shipped.path.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the run folder")
    parser.add_argument("name", help="the name of the shipped config")
    ship(**vars(parser.parse_args()))
