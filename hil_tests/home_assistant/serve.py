"""Starts Home Assistant with only the integrations that the check needs. Home Assistant's own Python runs this file.

Its usual start also loads discovery, which sends broadcasts, and integrations that call out to the internet.
"""

import asyncio
import sys
from datetime import timedelta
from pathlib import Path

from homeassistant import auth, bootstrap, config_entries, core, loader
from homeassistant.setup import async_setup_component

NUMBERS = {
    "top": {"min": 32, "max": 212, "step": 0.1, "initial": 104, "unit_of_measurement": "°F"},
    "lower": {"min": 0, "max": 100, "step": 0.1, "initial": 25, "unit_of_measurement": "°C"},
    "set_point": {"min": 30, "max": 60, "step": 0.5, "initial": 45, "unit_of_measurement": "°C"},
}


async def serve(folder: str, port: str, broker_port: str) -> None:
    Path(folder, "configuration.yaml").touch()
    hass = core.HomeAssistant(folder)
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await bootstrap.async_load_base_functionality(hass)
    hass.auth = await auth.auth_manager_from_config(hass, [{"type": "homeassistant"}], [])
    settings = {
        "homeassistant": {},
        "http": {"server_host": "127.0.0.1", "server_port": int(port)},
        "api": {},
        "input_number": NUMBERS,
        "input_boolean": {"request": {}},
        "input_select": {"mode": {"options": ["Own", "Off", "Ask", "Accept", "Disinfect"]}},
    }
    for name in settings:
        assert await async_setup_component(hass, name, settings), name
    await hass.async_start()
    flow = await hass.config_entries.flow.async_init("mqtt", context={"source": "user"})
    await hass.config_entries.flow.async_configure(flow["flow_id"], {"broker": "127.0.0.1", "port": int(broker_port)})
    user = await hass.auth.async_create_user("Check", group_ids=["system-admin"])
    token = await hass.auth.async_create_refresh_token(
        user, client_name="Stoker", token_type="long_lived_access_token", access_token_expiration=timedelta(days=1)
    )
    Path(folder, "token").write_text(hass.auth.async_create_access_token(token))
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve(*sys.argv[1:]))
