"""Controllers to compare a home's policy with."""
