"""Where files live by default. Shipped data is inside the package in a wheel, and beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_INSTALLED = (_PACKAGE / "data").is_dir()

MODELS = _PACKAGE / "data/models" if _INSTALLED else _PACKAGE.parent / "models"
PROFILES = _PACKAGE / "data/profiles" if _INSTALLED else _PACKAGE.parent / "deploy/profiles"
USUAL_STATE_DIR = "state"  # beside the site file
