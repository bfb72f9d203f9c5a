"""Where the shipped experiment files are."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel holds them inside the package; a checkout, beside it.
_HOME = _PACKAGE if (_PACKAGE / "experiments" / "dscl.yaml").exists() else _PACKAGE.parent
EXPERIMENTS = _HOME / "experiments"
