"""A twin of a home: its own history, replayed through a battery and a house that are fitted to its log."""
