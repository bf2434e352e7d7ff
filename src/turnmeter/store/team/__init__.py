"""One view over many machines: pushed Parquet files in a folder or on S3, read here or on Spark."""

from importlib.util import find_spec
from typing import Final

from turnmeter.errors import TurnmeterError
from turnmeter.extras import install_command

SUFFIX: Final = ".turnmeter.parquet"

_EXTRAS: Final = {"team": ("numpy", "pyarrow"), "spark": ("numpy", "pyarrow", "pyspark")}


def require(extra: str) -> None:
    if missing := [name for name in _EXTRAS[extra] if not find_spec(name)]:
        raise TurnmeterError(f"this needs {' and '.join(missing)}: {install_command(extra)}")
