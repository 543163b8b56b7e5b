"""Rows W1 and W2: whole networks from ONNX files, beside PyTorch."""

from dataclasses import asdict
from functools import partial

import networks
from bench import Bench, Case, Options, Row
from networks import Network
from report import Line, at_least, micros_text

# For exporting, compiling, and the answer in FLOAT32 on the host.
PREPARING_SECONDS = 180
# The work, the target, the network, and the input's shape on a GPU and on a CPU.
ROWS = {
    "W1": ("ResNet-18", 1, "resnet18", (256, 224, 224, 3), (2, 64, 64, 3)),
    "W2": ("A 4x upscaler of 16 layers", 1.2, "upscaler", (1, 540, 960, 3), (1, 24, 32, 3)),
}


def _measure(work: str, target: float, network: Network, bench: Bench) -> Line:
    options = bench.options
    program = options.installation.find("bin/pixmilld").absolute()
    flags = [f"--device={options.device}", *options.daemon_flags]
    own = bench.own_process.call(
        networks.pixmill_timing, PREPARING_SECONDS, network, program, flags
    )

    def text(micros: float) -> str:
        return f"{micros_text(micros)}, {network.shape[0] * 1e6 / micros:,.0f}/s"

    line = Line(work, launches=own.launches, peer="absent", target=f"{target:g}x peer")
    line.pixmill = (
        f"a call {text(own.call_micros)} (error {own.error:.1e}); kernels {micros_text(own.micros)}"
    )
    line.details = asdict(own)
    arguments = PREPARING_SECONDS, network, "cuda" if options.device == "gpu" else "cpu"
    peer = bench.try_peer(
        "PyTorch", lambda: bench.peer_process.call(networks.torch_micros, *arguments)
    )
    if peer:
        line.peer, line.details["peer_micros"] = f"PyTorch, channels last, {text(peer)}", peer
        line.ratio = peer / own.call_micros
        line.result = f"{line.ratio:.2f}x peer; kernels {peer / own.micros:.2f}x"
        line.verdict = bench.judge(at_least(line.ratio, target))
    return line


def network_rows(options: Options) -> list[Row]:
    rows = []
    for name, (kind, target, model, on_gpu, on_cpu) in ROWS.items():
        network = Network(model, on_gpu if options.device == "gpu" else on_cpu)
        work = f"{kind} on FLOAT16 {list(network.shape)}"
        rows.append(Row(name, [Case(name, work, partial(_measure, work, target, network))]))
    return rows
