"""Device profiles: TOML files that name a device's points."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from stoker.errors import InputError
from stoker.resources import PROFILES
from stoker.settings import Table, suggest, validate
from stoker.toml_files import read_toml


class Profile(Table):
    format: Literal[1]
    title: str
    checked_on_hardware: bool
    device: dict[str, Any] = Field(default_factory=dict)  # defaults for the device's table in the site file
    points: dict[str, dict[str, Any]]


def shipped_profiles() -> list[str]:
    return sorted(file.stem for file in PROFILES.glob("*.toml"))


def load_profile(name: str, beside: Path) -> Profile:
    """A shipped profile by name, or a user's own by its path from the site file."""
    known = shipped_profiles()
    if not name.endswith(".toml") and name not in known:
        raise InputError(f"unknown profile {name!r}{suggest(name, known) or '; there are ' + ', '.join(known)}")
    file = beside / name if name.endswith(".toml") else PROFILES / f"{name}.toml"
    return validate(Profile, read_toml(file), file)
