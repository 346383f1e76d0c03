"""Finding the packages that the GPU check lacks, and bringing them to a machine without a network."""

from __future__ import annotations

import importlib.util
import platform
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

#: The module that each package provides.
MODULES = {
    "dracopy": "DracoPy",
    "einops": "einops",
    "filelock": "filelock",
    "gymnasium": "gymnasium",
    "isal": "isal",
    "mapbox-earcut": "mapbox_earcut",
    "matplotlib": "matplotlib",
    "meshopt": "meshopt",
    "numba": "numba",
    "numpy": "numpy",
    "opencv-python-headless": "cv2",
    "orjson": "orjson",
    "pillow": "PIL",
    "psutil": "psutil",
    "pycollada": "collada",
    "pyyaml": "yaml",
    "rosbags": "rosbags",
    "scipy": "scipy",
    "tabulate": "tabulate",
    "tensorboard": "tensorboard",
    "torch": "torch",
    "tqdm": "tqdm",
    "trimesh": "trimesh",
    "yacs": "yacs",
    # Gymnasium needs these.
    "cloudpickle": "cloudpickle",
    "farama-notifications": "farama_notifications",
    # The tests need these.
    "hypothesis": "hypothesis",
    "pytest": "pytest",
    "pytest-timeout": "pytest_timeout",
}


def missing_packages() -> list[str]:
    """Return the packages that this interpreter cannot find."""
    return [package for package, module in MODULES.items() if importlib.util.find_spec(module) is None]


def download_instructions(packages: Sequence[str], requirements: Path) -> str:
    """Return instructions for fetching wheels that suit this interpreter, at the versions in `requirements`."""
    pins = {line.partition("==")[0].lower(): line for line in requirements.read_text(encoding="utf-8").splitlines()}
    wanted = " ".join(pins[package] for package in packages)
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    platforms = " ".join(f"--platform {tag}_{platform.machine()}" for tag in ("manylinux_2_28", "manylinux2014"))
    return (
        f"{sys.executable} lacks {', '.join(packages)}. With a network, `pip install {wanted}` adds them.\n"
        "Without one, run this on a machine that has one:\n\n"
        f"    pip download --no-deps --only-binary :all: --python-version {version} {platforms} -d .whl {wanted}\n\n"
        "Then copy the folder .whl here, and run the check again with `--wheels .whl`."
    )


def install_wheels(folder: Path, target: Path) -> None:
    """Unpack every wheel in `folder` into `target`, and leave the interpreter's own packages as they are."""
    wheels = sorted(folder.glob("*.whl"))
    options = ["--quiet", "--no-index", "--no-deps", "--no-compile", "--disable-pip-version-check"]
    command = [sys.executable, "-m", "pip", "install", *options, "--target", str(target), *map(str, wheels)]
    if not wheels or subprocess.call(command) != 0:
        raise SystemExit(f"{folder} must hold wheels that suit {sys.executable}, and one version of each.")
