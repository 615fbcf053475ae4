"""`home-energy`: a heat pump, solar panels, a battery, a car and an appliance, against day-ahead prices."""
