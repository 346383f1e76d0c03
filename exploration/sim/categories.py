"""Matching the category names in a scene's annotations to the classes of SEMANTIC.CLASSES.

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
    """Return the label of an object's category: its position in `classes`, counting from 1, or 0 for no class.

    The most specific class wins: a "dining chair" is a `dining_chair` if that is a class, and otherwise a `chair`.
    """
    labels = {_normalised(name): label for label, name in enumerate(classes, start=1)}
    for name in _ever_more_general(_normalised(category)):
        if name in labels:
            return labels[name]
        if name in _EXCEPTIONS:
            return 0
        if name in _CLASS_OF_NAME:
            class_name = _normalised(_CLASS_OF_NAME[name])
            if class_name in labels:
                return labels[class_name]
    return 0


def _normalised(name: str) -> str:
    """Return the name's words in lower case, with one space between them."""
    return " ".join(re.findall(r"[^\W_]+", name.lower()))


def _ever_more_general(name: str) -> Iterator[str]:
    """Yield the names that an object could go by, from the most specific to the most general.

    For "old chairs in hall", they are "old chairs in hall", "chairs in hall", "old chairs", "old chair", "chairs" and
    "chair".
    """
    noun_phrase = _QUALIFIER.sub("", name)
    qualifier = name.removeprefix(noun_phrase)
    words = noun_phrase.split()
    ends = [" ".join(words[first:]) for first in range(len(words))]
    if qualifier:
        yield from (end + qualifier for end in ends)  # "chest of drawers" is a class as a whole.
    for end in ends:
        yield end
        yield end.removesuffix("s")
