"""Runs in EMHASS's environment. It reads a line of settings, and then answers each line of forecasts with a plan."""

import asyncio
import json
import logging
import resource
import sys
import time
from pathlib import Path
from typing import Any

import emhass
import pandas as pd
from emhass import utils
from emhass.optimization import Optimization


def optimiser(settings: dict[str, Any]) -> Any:
    package, log = Path(emhass.__file__).parent, logging.getLogger("emhass")
    folders = {"root_path": package, "data_path": Path(), "associations_path": package / "data/associations.csv"}
    config = json.loads((package / "data/config_defaults.json").read_text()) | settings
    parameters = asyncio.run(utils.build_params(folders, {"time_zone": "UTC"}, config, log))
    parsed = utils.get_yaml_parse(parameters, log)
    return Optimization(*parsed, "unit_load_cost", "unit_prod_price", "profit", folders, log)


def main() -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    found, hours = optimiser(json.loads(input())), pd.date_range("2029-01-01", periods=24, freq="h", tz="UTC")
    for line in sys.stdin:
        asked, began_s = json.loads(line), time.process_time()
        prices = pd.DataFrame({"unit_load_cost": asked["buy"], "unit_prod_price": asked["sell"]}, hours)
        solar_w, load_w = (1000 * pd.Series(asked[name], hours) for name in ("solar_kw", "load_kw"))
        plan = found.perform_dayahead_forecast_optim(prices, solar_w, load_w, soc_init=asked["share"], soc_final=0.0)
        answer = {
            "battery_kw": -plan["P_batt"].iloc[0] / 1000,
            "grid_kw": plan["P_grid"].iloc[0] / 1000,
            "shares": plan["SOC_opt"].tolist(),
            "cpu_s": time.process_time() - began_s,
            "mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        }
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main()
