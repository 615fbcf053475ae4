"""What an agent does with its readings: it controls a plant, or it forecasts."""
