"""From devices' messages to new weights: intake, trust, aggregation and masked cohorts."""
