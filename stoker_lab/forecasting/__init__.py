"""Forecasts on users' own files: heat load, and room temperature."""
