"""Home Assistant's entities, through its REST API."""
