"""Hot-water tanks on a shared heating circuit."""
