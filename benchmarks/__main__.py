"""Run the benchmarks that are named, or all. The soak is a command of its own."""

import importlib
import os
import platform
import re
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
    print(f"{os.cpu_count()} cores of {named[1] if named else platform.machine()}, {bf16} bf16. GPU: {gpu}.")
    for name in names or NAMES:
        module = importlib.import_module(f"benchmarks.{name}")
        print(f"\n## {name}\n{module.__doc__}", flush=True)
        module.main()


if __name__ == "__main__":
    main(sys.argv[1:])
