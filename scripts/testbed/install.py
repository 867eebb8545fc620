"""The cache of installed tools, and the package managers that fill it."""

import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "icestitch"


class SetupError(Exception):
    """Something that the tests need could not be installed or started."""


def run_quietly(command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> str:
    """Runs a command and returns its output, which is shown only if it fails."""
    result = subprocess.run(
        command, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if result.returncode != 0:
        raise SetupError(f"`{' '.join(map(str, command))}` failed:\n{result.stdout[-4000:]}")
    return result.stdout


def cached(folder: Path, fill: Callable[[Path], object]) -> Path:
    """Has `fill` create `folder` once, even if runs overlap or an earlier one was interrupted."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    finished = folder / ".installed"
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            print(f"Installing {folder}", file=sys.stderr, flush=True)
            shutil.rmtree(folder, ignore_errors=True)
            fill(folder)
            finished.touch()
    return folder


def from_conda_forge(package: str, version: str, cache: Path = CACHE, beside: Sequence[str] = ()) -> Path:
    """Installs a package and returns the folder of its programs."""

    def create(prefix: Path) -> None:
        if not shutil.which("micromamba"):
            raise SetupError(
                f"{package} {version} is installed from conda-forge with micromamba, which is not on PATH. "
                "Install it (https://mamba.readthedocs.io) and run this again."
            )
        channel = ["--override-channels", "--channel", "conda-forge"]
        run_quietly(["micromamba", "create", "--yes", "--prefix", prefix, *channel, f"{package}={version}", *beside])

    return cached(cache / f"{package}-{version}", create) / "bin"


def from_apt(package: str) -> bool:
    """Installs a Debian package. Returns False where apt is missing or needs rights that we lack."""
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        return False
    print(f"Installing {package}", file=sys.stderr, flush=True)
    environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    run_quietly(["apt-get", "update"], environment)
    run_quietly(["apt-get", "install", "--yes", "--no-install-recommends", package], environment)
    return True
