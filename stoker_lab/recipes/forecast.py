"""Builds the forecasts that ship, from made-up sites."""

from pkgutil import resolve_name

import numpy as np

from stoker.forecasts import Forecast
from stoker.policy.folder import Policy
from stoker_lab.forecasting.methods import Trainer
from stoker_lab.recipes.shipping import finish
from stoker_lab.reports.progress import Update

SITES, SEED, CHECKS = 60, 101, 20


def forecast_policy(model: type[Forecast], name: str, share: float, update: Update) -> Policy:
    """Half of the sites lack each optional signal, as real ones do."""
    plant, random, parts = resolve_name(str(model.plant))(SITES, SEED), np.random.default_rng(SEED), []
    for history in map(plant.history, range(SITES)):
        absent = {s.name: history[s.name] * np.nan for s in model.signals if s.optional and random.random() < 0.5}
        parts.append(model.datasets(history | absent, 1500, random))
    update(0, "training")
    trainer = Trainer(model, parts, SEED, max(round(CHECKS * share), 1), personal=False)
    weights = trainer.layout.split(trainer.central(steps=100, batches=8).weights[0])
    probes = {"features": np.vstack([windows.features[::300] for windows, _ in parts])}
    about = {"trained_on": "Simulated sites only; a fleet refines it.", "rebuild": f"stoker-bench evolve {name}"}
    return finish(model, weights, probes, about)
