"""Networks from ONNX files. Only from_onnx() needs the onnx package."""

from .network import Network, from_onnx

__all__ = ["Network", "from_onnx"]
