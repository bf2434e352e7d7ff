"""The command that adds an extra's packages to this installation.

It never names turnmeter as a package to fetch: the project is on no index, so that name may be a stranger's.
"""

import shlex
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Final

# The same as in pyproject.toml.
PACKAGES: Final = {
    "pdf": ("pypdfium2>=5",),
    "team": ("pyarrow>=21",),
    "spark": ("pyarrow>=21", "pyspark>=4"),
}


def install_command(extra: str) -> str:
    """It works whether turnmeter came from a folder, a wheel or Git, since it leaves turnmeter as it is."""
    packages = " ".join(f'"{package}"' for package in PACKAGES[extra])
    environment = Path(sys.prefix)
    if (environment / "pipx_metadata.json").exists():
        return f"pipx inject {_quoted(environment.name)} {packages}"
    python = _quoted(sys.executable)
    if find_spec("pip"):
        return f"{python} -m pip install {packages}"
    return f"uv pip install --python {python} {packages}"  # uv's environments, tools' included, have no pip


def _quoted(text: str) -> str:
    if sys.platform == "win32":
        return f'"{text}"' if " " in text else text
    return shlex.quote(text)
