"""Put a run's latest weights into the package, under the name of the config that they were trained from."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

from exploration.builders.stored import SHIPPED_WEIGHTS
from exploration.config import config_differences, config_from_text, load_config
from exploration.runtime.checkpoints import load_checkpoint


def ship(run: Path, name: str) -> None:
    checkpoint = load_checkpoint(run)
    changed = config_differences(load_config(name), config_from_text(checkpoint.config_text, str(run)))
    if others := changed.keys() - {"THREADS", "DEVICE"}:
        raise SystemExit(f"{run} was not trained with {name} as it is shipped: {', '.join(sorted(others))} differ.")
    shipped = replace(checkpoint, path=SHIPPED_WEIGHTS / f"{name}.pt", training={"steps": checkpoint.training["steps"]})
    shipped.save()
    print(f"{shipped.path}: {shipped.path.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("name")
    ship(**vars(parser.parse_args()))
