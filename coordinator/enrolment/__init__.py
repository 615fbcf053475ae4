"""Who belongs to the fleet: the registry, revocations and the brokers' access rights."""
