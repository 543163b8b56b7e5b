"""Tags the wheel with the oldest manylinux whose C and C++ runtimes its binaries can use."""

import platform
import re
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# For the last number of a GLIBCXX_3.4.N, the first manylinux_2_M that promises it.
MANYLINUX_OF_GLIBCXX = {29: 34, 30: 35, 31: 39, 32: 39, 33: 39}


class PlatformTagHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        tree = Path(self.root, "pixmill_daemon")
        binaries = [*tree.glob("bin/*"), *tree.glob("lib/*.so*")]
        needs = subprocess.check_output(["readelf", "--version-info", *binaries], text=True)
        glibc, glibcxx = (
            max(map(int, re.findall(rf"Name: {re.escape(prefix)}(\d+)", needs)))
            for prefix in ("GLIBC_2.", "GLIBCXX_3.4.")
        )
        minor = max(glibc, MANYLINUX_OF_GLIBCXX[glibcxx])
        build_data["tag"] = f"py3-none-manylinux_2_{minor}_{platform.machine()}"
        build_data["pure_python"] = False
