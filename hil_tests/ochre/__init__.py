"""Checks the twin of a flat against a tank that we did not write: the 12-node model of NREL's OCHRE.

OCHRE needs an older NumPy, so it has an environment of its own. In the repository's root:

    python3.11 -m venv out/ochre
    out/ochre/bin/pip install ochre-nrel==0.9.2 "numpy<2" pyarrow==19.0.1
    .venv/bin/python -m hil_tests.ochre out/ochre/bin/python
"""
