"""Collective heating: one heat pump, one circuit, and a hot-water tank in each dwelling. See docs/hot-water.md."""
