"""`stoker-bench learn` on PC-Gym's CSTR and four tanks, beside a tuned PI, PC-Gym's NMPC oracle, PPO and SAC.

Stoker does not depend on those packages, so the benchmark has an environment of its own. In the repository's root:

    python3.11 -m venv out/gym
    out/gym/bin/pip install -e . stable-baselines3==2.9.2 casadi do-mpc jax equinox diffrax pandas tqdm
    out/gym/bin/pip install --no-deps pcgym==0.1.8
    out/gym/bin/python -m hil_tests.pcgym table --out out/pcgym

Finished parts are kept in `--out`. Delete a part's JSON file to measure it again.
"""
