"""Plants behind real protocols, and fleets of real processes."""
