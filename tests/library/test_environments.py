import pytest
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import parallel_api_test

from stoker.plants.environments import FleetEnv, SiteEnv
from stoker.tasks import TASKS


@pytest.mark.parametrize("task", TASKS)
def test_follows_the_gymnasium_api(task):
    env = SiteEnv(task, agents=2)
    env.action_space.seed(0)
    check_env(env, skip_render_check=True)
    assert env.reset(seed=101)[0].shape == (len(TASKS[task].features),)


@pytest.mark.parametrize("task", TASKS)
def test_follows_the_pettingzoo_api(task):
    env = FleetEnv(task, agents=3)
    for seed, agent in enumerate(env.possible_agents):
        env.action_space(agent).seed(seed)
    parallel_api_test(env, num_cycles=100)
    assert env.plant.unsafe_commands == 0


def test_an_agent_that_never_asks_is_still_kept_above_the_floor():
    env = FleetEnv("hot-water-tank", agents=1)
    env.reset(seed=101)
    tops = [env.step({"agent_0": 0})[4]["agent_0"]["readings"]["tank_top_c"] for _ in range(1000)]
    assert min(tops) < 35
    assert sum(top < 35 for top in tops) < 100
