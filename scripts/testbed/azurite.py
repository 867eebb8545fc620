"""Microsoft's emulator of Azure's Blob Storage."""

import base64
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from testbed.install import CACHE, cached, from_conda_forge, run_quietly
from testbed.process import LOOPBACK, free_ports, running, server_environment, wait_until

VERSION = "3.35.0"
ACCOUNT = "icestitch"


def node_folder() -> Path:
    npm = shutil.which("npm")
    return Path(npm).parent if npm else from_conda_forge("nodejs", "20")


def install() -> Path:
    command: list[str | Path] = [node_folder() / "node", node_folder() / "npm", "install", "--ignore-scripts"]
    command += ["--no-audit", "--no-fund", f"azurite@{VERSION}", "--prefix"]
    folder = cached(CACHE / f"azurite-{VERSION}", lambda prefix: run_quietly([*command, prefix]))
    return folder / "node_modules/.bin/azurite-blob"


@contextmanager
def serve() -> Iterator[tuple[str, str]]:
    """Runs the server, and yields its host and port, and the key of `ACCOUNT`."""
    program, key = install(), base64.b64encode(secrets.token_bytes(32)).decode()
    with tempfile.TemporaryDirectory(prefix="icestitch-azurite-") as name, free_ports(1) as [port]:
        folder, log = Path(name), Path(name) / "log"
        command: list[str | Path] = [node_folder() / "node", program, "--blobHost", LOOPBACK, "--blobPort", str(port)]
        command += ["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent"]
        environment = server_environment(folder) | {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{key}"}
        with (
            log.open("w") as output,
            running(
                command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            ) as server,
        ):
            wait_until(lambda: "successfully listens" in log.read_text(), "Azurite", server, log)
            yield f"{LOOPBACK}:{port}", key
