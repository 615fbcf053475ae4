"""The regional coordinator: intake, trust, aggregation, releases, registry, store and web page."""
