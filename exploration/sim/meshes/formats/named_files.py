"""Finding the files that a mesh file names. It may name only those that lie with it, and never a URL."""

from __future__ import annotations

import os
import re
from pathlib import Path, PureWindowsPath

from exploration.sim.meshes.formats.textures import EncodedImage

_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tga", ".tif", ".tiff", ".gif", ".ppm", ".dds")
# One letter before a colon is a Windows drive.
_URL = re.compile(r"(?!file:)[a-z][a-z0-9+.-]+:", re.IGNORECASE)


def named_file(name: str, folder: Path, suffixes: tuple[str, ...], root: Path | None = None) -> Path | None:
    """Return the file that a name in a mesh file stands for, which need not exist, or None if it may not be read.

    A name that leads outside `root`, such as a path on its author's computer, stands for the file of that name in
    `folder`.

    Args:
        name: The name as it is written, with either kind of slash.
        folder: The folder of the file in which it is written.
        suffixes: The suffixes that a file of the expected kind may have.
        root: The folder that it may not leave. By default that is the one above `folder`, since Gazebo's models keep
            their meshes and their textures in neighbouring folders.
    """
    written = PureWindowsPath(name.strip())
    if _URL.match(name.strip()) or "\0" in name or written.suffix.lower() not in suffixes:
        return None
    folder = normalised(folder)
    path = normalised(folder.joinpath(*written.parts))
    is_absolute = bool(written.anchor) or name.startswith("file:")
    if is_absolute or not path.is_relative_to(root or folder.parent):
        return folder / written.name
    return path


def named_image(name: str, folder: Path, root: Path | None = None) -> EncodedImage:
    """Return the texture that a name stands for, as `named_file` finds it."""
    return named_file(name, folder, _IMAGE_SUFFIXES, root) or b""


def normalised(path: Path) -> Path:
    """Return an absolute path without "..". Links are kept, since downloaded datasets are often made of them."""
    return Path(os.path.normpath(path.absolute()))
