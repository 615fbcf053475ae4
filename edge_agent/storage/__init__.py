"""What the agent keeps in its state folder. The control loop itself never touches the disk."""
