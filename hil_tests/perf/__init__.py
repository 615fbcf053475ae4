"""Stoker beside Flower and Stable-Baselines3, in one run."""
