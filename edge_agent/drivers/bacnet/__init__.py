"""BACnet/IP, on bacpypes3."""
