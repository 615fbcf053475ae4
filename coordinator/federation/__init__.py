"""From devices' messages to new weights: intake, masked cohorts, trust and the round engine."""
