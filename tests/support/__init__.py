"""Helpers that the tests share. `conftest.py` offers most of them as fixtures."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# For `testbed`, which installs what Spark needs.
sys.path.append(str(ROOT / "scripts"))


def examples(page: str, language: str) -> list[str]:
    """The blocks of code in a page of the manual."""
    return re.findall(f"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
