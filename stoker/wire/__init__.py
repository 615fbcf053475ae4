"""What travels between devices and the coordinator. See docs/protocol.md."""
