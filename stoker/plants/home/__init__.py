"""Simulated homes, and the prices and weather that they live through."""
