"""An ensemble of small networks that predict how a plant's moved signals change in the next tick.

Each output has a linear path and tanh units of its own. A penalty on whole channels leaves it with few.
"""

from dataclasses import dataclass

import numpy as np

from stoker.arrays import Array
from stoker.policy.network import Layout
from stoker.twins.adam import Adam

UNITS, LEAST_UNITS = 32, 6  # in all, and for each output
MOST_STEPS, BATCH, RATE = 1000, 128, 0.01
LEAST_INPUT_SPREAD = 0.05  # added to an input's own before it is scaled, so that noise is not blown up
RIDGE = 1e-3
LIGHT_PENALTY, HEAVY_PENALTY = 4e-3, 4e-2
CLEARLY_BETTER = 0.97
HUBER = 3.0


@dataclass(frozen=True)
class Dynamics:
    """Arrays lead with the member. Inputs are (windows x channels), in order of window."""

    first: Array  # (members, inputs, outputs + units): each output's linear path, and then all the units
    bias: Array
    last: Array  # (members, outputs, units): 0 where a unit is another output's

    def __call__(self, inputs: Array) -> Array:
        """(..., members, rows, inputs) -> (..., members, rows, outputs)."""
        return self.with_units(inputs)[0]

    def with_units(self, inputs: Array) -> tuple[Array, Array]:
        sums, outputs = inputs @ self.first + self.bias, self.last.shape[1]
        units = np.tanh(sums[..., outputs:])
        return sums[..., :outputs] + units @ self.last.swapaxes(1, 2), units


def ridge(inputs: Array, targets: Array) -> Array:
    gram = (inputs.T @ inputs).astype(float) / len(inputs) + RIDGE * np.eye(inputs.shape[1])
    return np.linalg.solve(gram, (inputs.T @ targets) / len(inputs)).astype(np.float32)


def choose_dynamics(
    inputs: Array, targets: Array, rows: Array, held_out: Array, channels: int, random: np.random.Generator
) -> Dynamics:
    """An output gets the heavy penalty if one member, fitted under both, predicts the held-out rows better with it.

    A policy would exploit whatever a twin has learned from noise, and a light penalty lets a short, noisy log teach it.
    """
    penalties = np.append(np.full(len(rows), LIGHT_PENALTY), HEAVY_PENALTY)
    tried = fit_dynamics(inputs, targets, np.vstack([rows, rows[0]]), channels, random, penalties)
    errors = np.abs(tried(inputs[held_out]) - targets[held_out]).mean(axis=1)
    light = Dynamics(tried.first[:-1], tried.bias[:-1], tried.last[:-1])
    if not (takes_heavy := errors[-1] < CLEARLY_BETTER * errors[0]).any():
        return light
    heavy = fit_dynamics(inputs, targets, rows, channels, random, HEAVY_PENALTY)
    columns = takes_heavy[_owners(targets.shape[1])]
    return Dynamics(
        first=np.where(columns, heavy.first, light.first),
        bias=np.where(columns, heavy.bias, light.bias),
        last=np.where(takes_heavy[:, None], heavy.last, light.last),
    )


def _owners(outputs: int) -> Array:
    """The output that each column of `Dynamics.first` belongs to."""
    return np.concatenate([np.arange(outputs), np.repeat(np.arange(outputs), max(UNITS // outputs, LEAST_UNITS))])


def fit_dynamics(
    inputs: Array,
    targets: Array,
    rows: Array,
    channels: int,
    random: np.random.Generator,
    penalties: Array | float = LIGHT_PENALTY,
) -> Dynamics:
    """Each member learns from its own `rows`, which are (members, count). The targets have unit spread."""
    members, size, outputs = len(rows), inputs.shape[1], targets.shape[1]
    owner, penalty = _owners(outputs), np.reshape(penalties, (-1, 1, 1)).astype(np.float32)
    units = len(owner) - outputs
    owned = (owner[:, None] == np.arange(outputs)).astype(np.float32)
    first = random.normal(0, 0.5 / size**0.5, (members, size, len(owner)))
    first[:, :channels] = random.normal(0, 1 / channels**0.5, first[:, :channels].shape)
    first[..., :outputs] = [ridge(inputs[own], targets[own]) for own in rows]
    shapes = {
        "first": first,
        "bias": np.zeros((members, 1, len(owner))),
        "last": np.zeros((members, outputs, units)),
    }
    shapes["bias"][..., outputs:] = random.normal(0, 0.5, (members, 1, units))
    layout = Layout(shapes)
    flat, gradient = layout.flatten(shapes), np.zeros(layout.size, np.float32)
    dynamics, slopes = Dynamics(**layout.split(flat)), layout.split(gradient)
    optimiser, usual = Adam(layout.size), np.full((members, 1, outputs), 0.3, np.float32)
    own_units = owned[outputs:].T
    steps = min(300 + len(inputs) // 3, MOST_STEPS)
    for step in range(steps):
        batch = rows[:, random.integers(rows.shape[1], size=BATCH)]
        x = inputs[batch]
        predicted, activity = dynamics.with_units(x)
        error = predicted - targets[batch]
        usual += 0.1 * (np.abs(error).mean(axis=1, keepdims=True) + 1e-3 - usual)
        error = np.clip(error / usual, -HUBER, HUBER) / BATCH
        back = np.concatenate([error, (error @ dynamics.last) * (1 - activity**2)], axis=2)
        by_channel = dynamics.first.reshape(members, -1, channels, len(owner))
        norms = np.sqrt(np.einsum("mwco,mwco->mco", by_channel, by_channel) @ owned + 1e-6)
        shrink = by_channel * ((penalty / norms) @ owned.T)[:, None]
        slopes["first"][:] = x.swapaxes(1, 2) @ back + shrink.reshape(members, size, -1)
        slopes["bias"][:] = back.sum(axis=1, keepdims=True)
        slopes["last"][:] = (error.swapaxes(1, 2) @ activity) * own_units + penalty * dynamics.last
        flat -= RATE * min(1, (step + 1) / 20) * (1 - step / steps) * optimiser.direction(gradient)
    return dynamics
