import numpy as np
import pytest

from stoker.plants.heating import building, draws, physics
from stoker.plants.heating.plant import HeatingPlant
from stoker.plants.heating.rules import ReferenceRule

SIZES = (4, 10, 20, 30)
# Primary energy, discomfort, worst discomfort, high share and coordination, for each of SIZES.
SEED_ONE = [
    (4850.03, 9.092, 9.453, 10.309, 0.6110),
    (12675.99, 7.017, 10.202, 15.652, 0.4307),
    (26479.29, 5.045, 8.980, 20.340, 0.3343),
    (40454.30, 4.174, 9.965, 21.952, 0.3070),
]
TEN_SEEDS = {
    "rbc": [
        (4803, 8.74, 10.5, 10.2, 0.61),
        (12479, 6.41, 9.9, 14.8, 0.46),
        (25872, 4.88, 8.8, 18.6, 0.37),
        (39829, 4.08, 8.4, 21.1, 0.32),
    ],
    "always-hot": [
        (8028, 0.54, 1.2, 100, 1),
        (20103, 0.51, 1.4, 100, 1),
        (40208, 0.50, 1.6, 100, 1),
        (60319, 0.49, 1.7, 100, 1),
    ],
    "lazy": [
        (4609, 6.05, 8.9, 7.5, 1),
        (11828, 4.41, 8.0, 11.0, 1),
        (24321, 3.24, 6.5, 13.4, 1),
        (37289, 2.63, 5.5, 14.8, 1),
    ],
    "threshold": [
        (4516, 8.33, 13.0, 7.0, 1),
        (11586, 5.90, 10.6, 10.3, 1),
        (23833, 4.15, 8.1, 12.6, 1),
        (36548, 3.30, 6.8, 13.9, 1),
    ],
    "timetable": [
        (4684, 4.31, 6.9, 7.7, 1),
        (11737, 4.28, 8.2, 10.6, 1),
        (23649, 3.82, 7.5, 12.3, 1),
        (35753, 3.57, 7.6, 13.2, 1),
    ],
}


@pytest.fixture(scope="module")
def buildings():
    return [building.reference(size, seed) for size in SIZES for seed in range(1, 11)]


def assert_conforms(actual, expected):
    actual, expected = np.array(actual), np.array(expected)
    np.testing.assert_allclose(actual[:, 0], expected[:, 0], rtol=0.002)
    assert (np.abs(actual - expected)[:, 1:] <= [0.15, 0.5, 0.2, 0.01]).all(), actual


@pytest.mark.parametrize("name", TEN_SEEDS)
def test_rule_meets_the_reference_figures(buildings, name):
    plant = HeatingPlant(buildings)
    rule = ReferenceRule(name, plant.agents)
    while plant.steps_left:
        plant.step(rule(plant.readings(), plant.now))
    results = plant.indicators()
    table = np.reshape(
        [(r.primary_kwh, r.discomfort_pct, r.worst_discomfort_pct, r.high_share_pct, r.coordination) for r in results],
        (4, 10, 5),
    )
    assert_conforms(table.mean(axis=1), TEN_SEEDS[name])
    assert (plant.unsafe_commands > 0) == (name == "always-hot")
    if name == "rbc":
        assert_conforms(table[:, 0], SEED_ONE)
        assert [round(r.peak_kw, 2) for r in results[::10]] == [8.03, 14.60, 25.54, 36.49]


def test_intermediate_values_match_to_the_digit():
    keys = [(0, 0, 0, 0, 0), (1, 0, 273, 0, 0), (1, 29, 511, 96, 1)]
    assert [round(draws.uniform(*key)[0], 8) for key in keys] == [0.88331081, 0.64109395, 0.06484884]
    flow = draws.regular(1, 4, range(365)).astype(float)
    assert [(flow[:, i].sum(), (flow[:, i] > 0).sum()) for i in (0, 3)] == [(45972, 6885), (87102, 13102)]
    space_w = 80 * np.maximum(0, 15 - building.outdoor_c(np.arange(365 * 1440)))
    assert (round(space_w[0], 2), round(space_w[400_000], 2)) == (1041.53, 194.36)
    assert round(space_w[275 * 1440 :].sum() / 60_000, 2) == 1306.33


def test_heat_is_conserved_under_random_commands():
    plant, random = HeatingPlant([building.reference(7, 101, range(2))]), np.random.default_rng(0)

    def stored_j():
        tanks = physics.WATER * (plant.tanks["layer_l"] * plant.tanks["layers_c"].sum(axis=1)).sum()
        return tanks + (plant.circuits["capacity_j_k"] * plant.circuits["supply_c"]).sum()

    before = stored_j()
    for _ in range(500):
        plant.step(random.choice(4, (7, 1), p=[0.5, 0.02, 0.47, 0.01]))
        assert (np.diff(plant.tanks["layers_c"]) <= 1e-9).all()
    assert plant.circuits["heat_j"][0] == pytest.approx(plant.circuits["used_j"][0] + stored_j() - before, rel=1e-9)


@pytest.mark.parametrize(("charge", "hours"), [(7, 1), (np.nan, 1), (1, 13), (0, 72)])
def test_plant_notices_unsafe_commands_by_itself(charge, hours):
    plant = HeatingPlant([building.reference(4, 101, range(4))])
    for _ in range(12 * hours):
        plant.step(np.full((4, 1), charge))
    assert plant.unsafe_commands > 0
