"""`make boot-check`: the three systemd units on a Debian machine that QEMU emulates, with no network.

`build.sh` makes the disk, `__main__` boots and resets the machine, and `guest` runs the checks inside it.
"""

# What the guest prints on the serial console for the host.
RESET, PASSED = "boot-check: cut the power now", "boot-check: all passed"
