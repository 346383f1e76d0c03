"""The names of generated buildings: `generated:SPLIT`, `generated:SPLIT:COUNT` and `generated:SPLIT/NUMBER`."""

from __future__ import annotations

import re
from typing import NamedTuple

from exploration.sim.generation.generator import SPLITS
from exploration.sim.generation.storeys import STOREY_SPLITS
from mapper.errors import InputError

#: Every such name starts with this.
GENERATED_PREFIX = "generated:"

#: The splits of floor plans, and those of houses with storeys.
ALL_SPLITS = SPLITS + STOREY_SPLITS
_SPEC = re.compile(
    rf"{GENERATED_PREFIX}(?P<split>{'|'.join(ALL_SPLITS)})"
    r"(?::(?P<count>[1-9]\d{0,4})|/(?P<number>\d{1,9}))?"
)
# How many buildings the name of a split alone stands for.
_SPLIT_SIZES = {
    "train": 20_000,
    "val": 16,
    "test": 16,
    "train_homes": 20_000,
    "val_homes": 64,
    "test_homes": 64,
    "train_varied": 20_000,
    "train_storeys": 20_000,
    "val_storeys": 16,
    "test_storeys": 16,
    "train_floors": 20_000,
}


class GeneratedBuilding(NamedTuple):
    """The arguments of `generate` for one building: the name of its split, and its number in that."""

    split: str
    number: int

    @property
    def name(self) -> str:
        """The building's name in results, such as `val/3`."""
        return f"{self.split}/{self.number}"

    @property
    def has_storeys(self) -> bool:
        """Whether the building is a mesh of several storeys, which `generate_storeys` makes."""
        return self.split in STOREY_SPLITS


def generated_building(spec: str) -> GeneratedBuilding | None:
    """Return the building that a name of the form `generated:SPLIT/NUMBER` stands for, or None for any other name."""
    match = _SPEC.fullmatch(spec)
    if match is None or match["number"] is None:
        return None
    return GeneratedBuilding(match["split"], int(match["number"]))


def generated_buildings(spec: str) -> list[GeneratedBuilding]:
    """Return the buildings that a name of any of the three forms stands for."""
    match = _SPEC.fullmatch(spec)
    if match is None:
        splits = ", ".join(ALL_SPLITS)
        raise InputError(f"{spec}: expected generated:SPLIT or generated:SPLIT:COUNT, with one of {splits}.")
    split = match["split"]
    if match["number"] is not None:
        return [GeneratedBuilding(split, int(match["number"]))]
    count = int(match["count"] or _SPLIT_SIZES[split])
    return [GeneratedBuilding(split, number) for number in range(count)]
