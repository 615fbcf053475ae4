"""Buildings as a running plant: readings out, commands in, and the indicators of the run."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.clock import Moment
from stoker.plants import YEAR_START, Plant
from stoker.plants.heating import draws, physics
from stoker.plants.heating.building import TEST_DAYS, TRAINING_DAYS, Building, reference, reference_tank_l

STEP_MIN = 5
UNSCORED_MIN = 2 * draws.DAY_MIN
PRIMARY_FACTOR = 2.5
_KWH = 3.6e6


@dataclass(frozen=True)
class Indicators:
    """One building's figures over the scored days."""

    primary_kwh: float
    corrected_kwh: float  # as if the unmet heat had been made electrically
    discomfort_pct: float
    worst_discomfort_pct: float
    high_share_pct: float
    coordination: float
    peak_kw: float
    starts_a_day: float  # of the heat pump at the high temperature
    disinfection_gap_days: float
    below_50_hours_a_day: float  # at the top of the tank, mean over dwellings


@dataclass(frozen=True)
class Totals:
    """Sums since scoring started. Energies are for each circuit, and the others for each dwelling."""

    corrected_j: Array  # electricity, and the heat that was not met
    stored_j: Array  # in the tanks now
    tapping_min: Array
    cold_min: Array
    unsafe: Array  # commands, over the whole run


class HeatingPlant(Plant):
    """Simulates buildings side by side, each `copies` times over. Their dwellings form one batch of agents."""

    def __init__(self, buildings: Sequence[Building], copies: int = 1, oracle: bool = False) -> None:
        self.days = buildings[0].days
        self.minute = 0
        self._scored_from = 0
        self._flow = np.hstack([building.flow for building in buildings])
        self._outdoor_c = np.stack([building.outdoor_c for building in buildings], axis=1)
        self._copies, self._oracle = copies, oracle
        self._random = np.random.default_rng(0)

        sizes = np.array([building.dwellings for building in buildings])
        source = np.repeat(np.arange(len(buildings)), copies)
        self.circuits = circuits = np.zeros(len(source), physics.CIRCUIT)
        circuits["column"], circuits["dwellings"] = source, sizes[source]
        circuits["first"] = sizes[source].cumsum() - sizes[source]
        self.circuit_of = np.repeat(np.arange(len(source)), sizes[source])
        self.agents = len(self.circuit_of)

        def equipment(name: str) -> Array:
            return np.array([getattr(building.equipment, name) for building in buildings])[source]

        def per_dwelling(name: str) -> Array:
            values = [np.resize(getattr(each.equipment, name), each.dwellings) for each in buildings]
            return np.concatenate(values)[self.household_of].astype(float)

        circuits["supply_c"] = circuits["history_c"] = 35.0
        circuits["high_c"] = equipment("supply_c")
        circuits["capacity_j_k"] = physics.circuit_j_k(sizes[source]) * equipment("circuit")
        circuits["max_w"] = physics.heat_pump_w(sizes[source]) * equipment("heat_pump")
        circuits["space_w_k"] = physics.SPACE_W_K * equipment("space_heat")
        circuits["least_run"] = circuits["held"] = equipment("least_run_min")

        self.position = np.arange(self.agents) - circuits["first"][self.circuit_of]
        # A dwelling and its copies are the same household, and so have the same draws.
        self.household_of = (sizes.cumsum() - sizes)[source][self.circuit_of] + self.position
        self._occupants = per_dwelling("occupants")
        self._meter = np.where(per_dwelling("flow_meters"), 1.0, np.nan)
        self._noise_k, self._step_k = per_dwelling("sensor_noise_k"), per_dwelling("sensor_step_k")
        self._coarse = np.flatnonzero(self._step_k)
        self._places = np.array([per_dwelling("top_sensor"), per_dwelling("lower_sensor")])
        self.tanks = tanks = np.zeros(self.agents, physics.TANK)
        given_l = per_dwelling("tank_l")  # 0 where there is none
        tanks["layers_c"], tanks["column"] = 55.0, self.household_of
        tanks["layer_l"] = np.where(given_l, given_l, reference_tank_l(self._occupants)) / 4 * per_dwelling("tanks")
        tanks["coil_w_k"] = physics.COIL_W_K * per_dwelling("coils")
        tanks["layer_loss_w_k"] = physics.LAYER_LOSS_W_K * per_dwelling("tank_losses")
        tanks["full_c"], tanks["hot_c"] = per_dwelling("full_c"), per_dwelling("hot_c")
        tanks["delay"] = 2 + self.position // 6

    @property
    def now(self) -> Moment:
        seconds = (self.days.start * draws.DAY_MIN + self.minute) * 60
        return Moment(YEAR_START.utc_s + seconds, YEAR_START.local_s + seconds)

    @property
    def steps_left(self) -> int:
        """Until the last day ends. A plant that runs on lives the same days again."""
        return (len(self._flow) - self.minute) // STEP_MIN

    @property
    def unsafe_commands(self) -> int:
        return int(self.tanks["unsafe"].sum())

    @property
    def least_run_s(self) -> Array:
        """For each dwelling, as its installer would state it."""
        return 60 * self.circuits["least_run"][self.circuit_of]

    def spread_evenly(self, share: Array | float) -> Array:
        """Marks this share of each circuit's dwellings."""
        return np.ceil((self.position + 1) * share) > np.ceil(self.position * share)

    def readings(self) -> Arrays:
        sensors = physics.sensors_c(self.tanks, self.circuits, self.circuit_of, self._places)
        if self._noise_k.any():
            noise = self._random.standard_normal((3, self._flow.shape[1]))  # copies share theirs
            sensors += noise.take(self.household_of, axis=1) * self._noise_k
        if len(coarse := self._coarse):
            sensors[:, coarse] = (sensors[:, coarse] / self._step_k[coarse]).round() * self._step_k[coarse]
        readings = dict(zip(("tank_top_c", "tank_lower_c", "supply_c"), sensors, strict=True))
        readings |= {"drawn_l": self.tanks["drawn_l"] * self._meter, "occupants": self._occupants}
        if self._oracle:
            row = self.minute % len(self._flow)
            readings["demand_flag"] = np.sign(self._flow[row : row + 60].max(axis=0), dtype=float)[self.tanks["column"]]
        return readings

    def step(self, commands: Array) -> None:
        charge = np.ascontiguousarray(commands[:, 0], float)
        physics.advance(self.tanks, self.circuits, charge, self._flow, self._outdoor_c, self.minute, STEP_MIN)
        self.minute += STEP_MIN
        if self.minute == UNSCORED_MIN:
            self.start_scoring()

    def align_copies(self) -> Array:
        """Every copy of a building takes the state of its first.

        Returns for each dwelling the one whose state it took, as `Control.fork` wants it.
        """
        circuit = np.arange(len(self.circuits)) // self._copies * self._copies
        dwelling = self.circuits["first"][circuit][self.circuit_of] + self.position
        self.tanks[:] = self.tanks[dwelling]
        for name in ("supply_c", "history_c", "is_high", "held"):
            self.circuits[name] = self.circuits[name][circuit]
        return dwelling

    def totals(self) -> Totals:
        tanks = self.tanks.copy()
        return Totals(
            corrected_j=self.circuits["electric_j"] + self.circuits["unmet_j"],
            stored_j=np.bincount(self.circuit_of, physics.WATER * tanks["layer_l"] * tanks["layers_c"].sum(axis=1)),
            tapping_min=tanks["tapping"],
            cold_min=tanks["cold"],
            unsafe=tanks["unsafe"],
        )

    def start_scoring(self) -> None:
        self._scored_from = self.minute
        for name in ("tapping", "cold", "below_50", "longest_gap", "gap", "hot_run"):
            self.tanks[name] = 0
        for name in ("electric_j", "heat_j", "used_j", "unmet_j", "peak_w", "high", "coordination", "starts"):
            self.circuits[name] = 0

    def indicators(self) -> list[Indicators]:
        minutes = max(self.minute - self._scored_from, 1)
        results = []
        for circuit in self.circuits:
            tanks = self.tanks[circuit["first"] :][: circuit["dwellings"]]
            discomfort = 100 * tanks["cold"] / np.maximum(tanks["tapping"], 1)
            figures = Indicators(
                primary_kwh=float(PRIMARY_FACTOR * circuit["electric_j"] / _KWH),
                corrected_kwh=float(PRIMARY_FACTOR * (circuit["electric_j"] + circuit["unmet_j"]) / _KWH),
                discomfort_pct=float(discomfort.mean()),
                worst_discomfort_pct=float(discomfort.max()),
                high_share_pct=float(100 * circuit["high"] / minutes),
                coordination=float(circuit["coordination"] / max(circuit["high"], 1)),
                peak_kw=float(circuit["peak_w"] / 1000),
                starts_a_day=float(circuit["starts"] * draws.DAY_MIN / minutes),
                disinfection_gap_days=float(tanks["longest_gap"].max() / draws.DAY_MIN),
                below_50_hours_a_day=float(24 * tanks["below_50"].mean() / minutes),
            )
            results.append(figures)
        return results


def reference_plant(agents: int, seed: int, test: bool, oracle: bool = False) -> HeatingPlant:
    return HeatingPlant([reference(agents, seed, TEST_DAYS if test else TRAINING_DAYS)], oracle=oracle)


oracle_plant = partial(reference_plant, oracle=True)  # with the paper's demand flag, which looks an hour ahead
