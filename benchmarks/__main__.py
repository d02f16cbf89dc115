"""Run the benchmarks that are named, or all. The soak is a command of its own."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import torch

from monai_bundle.scripts.hardware import has_fast_bf16

NAMES = ("receive", "networks", "studies", "closing", "training", "gpu", "commands", "console", "scaling")


def main(names: list[str]) -> None:
    if unknown := set(names) - set(NAMES):
        sys.exit(f"There is no benchmark '{unknown.pop()}'. Choose from {', '.join(NAMES)}.")
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "none"
    bf16 = "with" if has_fast_bf16(torch.device("cpu")) else "without"
    print(
        f"{os.cpu_count()} cores of {named[1] if named else platform.machine()}, {bf16} bf16. GPU: {gpu}.", flush=True
    )
    for name in names or NAMES:
        # A process for each, so that none inherits the memory or the threads of the one before.
        code = f"import benchmarks.{name} as one; print('\\n## {name}:', one.__doc__, flush=True); one.main()"
        subprocess.run([sys.executable, "-c", code], check=True)


if __name__ == "__main__":
    main(sys.argv[1:])
