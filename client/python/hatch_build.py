"""Puts the licence, and what is made from the contract, into wheels and source archives."""

import runpy
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ContractHook(BuildHookInterface):
    def dependencies(self) -> list[str]:
        """grpcio-tools has protoc, which a source archive does not need."""
        return [] if Path(self.root, "pixmill/contract.desc").exists() else ["grpcio-tools"]

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        package = Path(self.root, "pixmill")
        # A source archive has these files already.
        if (package / "contract.desc").exists():
            return
        # By path, since importing the package needs its dependencies.
        descriptors = runpy.run_path(str(package / "_descriptors.py"))
        operators = Path(self._scratch.name, "_operators.py")
        if version == "editable":  # It follows proto/, and only type checkers read this copy.
            (package / operators.name).write_text(descriptors["generate_operators"]())
            return
        operators.write_text(descriptors["generate_operators"]())
        build_data["force_include"][str(operators)] = "pixmill/_operators.py"
        compiled = Path(self._scratch.name, "contract.desc")
        compiled.write_bytes(descriptors["read_descriptors"]())
        build_data["force_include"][str(compiled)] = "pixmill/contract.desc"
        build_data["force_include"][str(package.parents[2] / "LICENSE")] = "pixmill/LICENSE"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
