"""Puts the compiled contract and the licence into wheels and source archives."""

import runpy
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ContractHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        package = Path(self.root, "pixmill")
        # An editable install follows proto/, and a source archive has these files already.
        if version == "editable" or (package / "contract.desc").exists():
            return
        # By path, since importing the package needs its dependencies.
        descriptors = runpy.run_path(str(package / "_descriptors.py"))
        compiled = Path(self._scratch.name, "contract.desc")
        compiled.write_bytes(descriptors["read_descriptors"]())
        build_data["force_include"][str(compiled)] = "pixmill/contract.desc"
        build_data["force_include"][str(package.parents[2] / "LICENSE")] = "pixmill/LICENSE"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
