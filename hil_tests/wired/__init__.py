"""Plants behind Modbus, and fleets of real processes."""
