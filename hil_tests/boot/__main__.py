"""`python -m hil_tests.boot FOLDER` boots the disk that `build.sh` made there, cuts its power, and boots it again."""

import subprocess
import sys
import threading
from pathlib import Path

from hil_tests.boot import PASSED, RESET

LONGEST_BOOT_S = 2400
CPU = "Nehalem"  # it has no AVX2, in which numpy crashes under QEMU 7.2


def run_until(folder: Path, line_wanted: str) -> bool:
    """Show the console until that line comes, and then kill the machine. False if it stops first."""
    (kernel,), (initrd,) = (list((folder / "root/boot").glob(f"{name}-*")) for name in ("vmlinuz", "initrd.img"))
    command = [
        *("qemu-system-x86_64", "-accel", "tcg", "-cpu", CPU, "-smp", "2", "-m", "2048", "-nic", "none"),
        *("-display", "none", "-serial", "stdio", "-no-reboot", "-kernel", str(kernel), "-initrd", str(initrd)),
        *("-drive", f"file={folder / 'disk.img'},format=raw,if=virtio"),
        *("-append", "root=/dev/vda rw console=ttyS0 quiet systemd.show_status=no"),
    ]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, errors="replace") as machine:
        guard = threading.Timer(LONGEST_BOOT_S, machine.kill)
        guard.start()
        try:
            for line in machine.stdout or ():
                print(line, end="", flush=True)
                if line_wanted in line:
                    return True
            return False
        finally:
            guard.cancel()
            machine.kill()


if __name__ == "__main__":
    sys.exit(not all(run_until(Path(sys.argv[1]), line) for line in (RESET, PASSED)))
