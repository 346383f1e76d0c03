"""From the category names in a scene's annotations to our classes.

Matterport3D names its objects by a fixed list of categories. HM3D's names are free text, such as "dining chair". In an
English compound the last noun says what the thing is, so a "dining chair" is a chair and a "table lamp" is no table.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

# Other names for Matterport3D's classes, where the last noun does not give the class.
_OTHER_NAMES = {
    "bathtub": ("bath", "bath tub", "tub"),
    "cabinet": ("cupboard",),
    "chair": ("armchair", "highchair", "recliner"),
    "chest_of_drawers": ("bedside cabinet", "bedside table", "dresser", "night stand", "night table", "nightstand"),
    "clothes": ("clothing",),
    "counter": ("counter top", "countertop", "kitchen island", "worktop"),
    "cushion": ("pillow",),
    "gym_equipment": ("exercise bike", "exercise equipment", "exercise machine", "treadmill"),
    "picture": ("painting", "photo", "poster"),
    "plant": ("flower", "flower pot", "flower vase", "flowerpot", "houseplant"),
    "seating": ("bench",),
    "shower": ("shower cabin", "shower stall"),
    "sink": ("basin", "washbasin"),
    "sofa": ("couch", "loveseat", "settee"),
    "stool": ("barstool", "footstool", "ottoman"),
    "table": ("desk",),
    "tv_monitor": ("computer screen", "monitor", "television", "tv", "tv screen"),
}
_CLASS_OF_NAME = {name: class_name for class_name, names in _OTHER_NAMES.items() for name in names}
# Compounds that are not what their last noun says.
_EXCEPTIONS = frozenset(["baby monitor", "cat bed", "dog bed", "flower bed", "paper towel", "pet bed"])
# What follows one of these words says where the thing is or what it holds, as in "shelf with clothes".
_QUALIFIER = re.compile(r" (?:above|for|in|of|on|under|with) .*")


def label_of_category(category: str, classes: Sequence[str]) -> int:
    """Return the place of an object's category in `classes`, from 1 on, or 0 if it is none of them.

    The most specific class wins: a "dining chair" is a `dining_chair` if that is a class, and otherwise a `chair`.
    """
    labels = {_plain(name): label for label, name in enumerate(classes, start=1)}
    for name in _ever_more_general(_plain(category)):
        if name in labels:
            return labels[name]
        if name in _EXCEPTIONS:
            return 0
        if name in _CLASS_OF_NAME and (label := labels.get(_plain(_CLASS_OF_NAME[name]))):
            return label
    return 0


def _plain(name: str) -> str:
    """Return the name's words in lower case, with one space between them."""
    return " ".join(re.findall(r"[^\W_]+", name.lower()))


def _ever_more_general(name: str) -> Iterator[str]:
    """Yield ever shorter ends of a name, first with its qualifier and then without, and each also in the singular."""
    thing = _QUALIFIER.sub("", name)
    qualifier = name.removeprefix(thing)
    words = thing.split()
    ends = [" ".join(words[first:]) for first in range(len(words))]
    if qualifier:
        yield from (end + qualifier for end in ends)  # "chest of drawers" is a class as a whole
    for end in ends:
        yield end
        yield end.removesuffix("s")
