"""PyTorch for the CPU. PyPI's build would bring gigabytes of CUDA with it."""

import sys
from pathlib import Path

from testbed.install import from_conda_forge


def install() -> Path:
    """Returns an interpreter that has PyTorch, and can also import the packages of this one."""
    python = f"python={sys.version_info.major}.{sys.version_info.minor}"
    return from_conda_forge("pytorch-cpu", "2.13", beside=[python]) / "python"
