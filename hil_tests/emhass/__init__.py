"""Stoker beside EMHASS on CityLearn's measured homes, with the same forecasts, tariff and inverter.

EMHASS runs in a process and an environment of its own. Only its optimiser is used, so it contacts nobody.

    python3.11 -m venv out/emhass && out/emhass/bin/pip install emhass==0.18.7
    python -m hil_tests.emhass FOLDER out/emhass/bin/python
"""
