"""Makes a copy of this Python environment without Windsock."""

import sys
import sysconfig
import venv
from importlib.metadata import files
from pathlib import Path


def python_without_windsock(folder):
    """The interpreter of a new virtual environment, which links to every other installed package."""
    venv.create(folder, symlinks=True)
    packages = folder / "lib" / f"python{sys.version_info.major}.{sys.version_info.minor}" / "site-packages"
    own = {file.parts[0] for file in files("airflow-windsock")}
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if entry.name not in own:
            (packages / entry.name).symlink_to(entry)
    return folder / "bin" / "python"
