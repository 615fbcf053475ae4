"""`profiles`: the device profiles that ship with Stoker."""

from pathlib import Path
from typing import Annotated

import typer

from edge_agent.drivers.profiles import load_profile, shipped_profiles
from edge_agent.drivers.protocols import PROTOCOLS


def profiles(name: Annotated[str | None, typer.Argument(help="A profile whose points to list.")] = None) -> None:
    """List the device profiles, or one profile's points."""
    kinds = [protocol.device_type.input_type for protocol in PROTOCOLS]
    for each in [name] if name else shipped_profiles():
        profile = load_profile(each, Path())
        print(f"{each}: {profile.title}{'' if profile.checked_on_hardware else ' (not checked on hardware)'}")
        for point, keys in profile.points.items() if name else ():
            place = [str(keys[key]) for kind in kinds for key in kind.location_keys if key in keys]
            place = place or [f"{len(keys.get('steps', ()))} steps"]
            print(f"  {point:<28}{' '.join(place)}")
