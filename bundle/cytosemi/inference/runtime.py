"""Running a trained network through OpenVINO, which on a CPU is faster than torch."""

import sys
import threading
from collections import defaultdict
from collections.abc import Sequence
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import nn

from cytosemi.networks.int8 import Ranges, in_int8
from cytosemi.networks.onnx_graph import onnx_graph
from cytosemi.training.devices import AutocastInferer, has_bf16

_PROBE_SIDE = 128


class OpenVinoInferer(AutocastInferer):
    """Run a network in torch until it has seen `after_pixels`, and from then on compiled, if it is on a CPU.

    Compiling takes about a second, which a small job would not win back. Safe to call from several threads.
    With `int8_ranges`, it is compiled to integers.
    """

    def __init__(self, after_pixels: float = 0, int8_ranges: Ranges | None = None) -> None:
        self.after_pixels, self.int8_ranges = after_pixels, int8_ranges
        self._pixels: WeakKeyDictionary[nn.Module, int] = WeakKeyDictionary()
        self._compiled: WeakKeyDictionary[nn.Module, _Compiled] = WeakKeyDictionary()
        self._lock = threading.Lock()

    def __call__(self, inputs: torch.Tensor, network: Any, *args: Any) -> torch.Tensor:  # type: ignore[override]
        compiled = self._compile(network, (inputs, *args))
        return compiled((inputs, *args)) if compiled else super().__call__(inputs, network, *args)

    def _compile(self, network: nn.Module, inputs: Sequence[torch.Tensor]) -> "_Compiled | None":
        if inputs[0].device.type != "cpu" or isinstance(network, torch.jit.ScriptModule):
            return None
        with self._lock:
            self._pixels[network] = self._pixels.get(network, 0) + inputs[0][:, 0].numel()
            if self._pixels[network] < self.after_pixels:
                return None
            if network not in self._compiled or self._compiled[network].is_outdated:
                self._compiled[network] = _Compiled(network, inputs, self.int8_ranges)
            compiled = self._compiled[network]
        return compiled if compiled.is_faithful else None


class _Compiled:
    """One network's graph, and as many runners of it as are ever busy at once.

    Attributes:
        is_faithful: Whether it agrees with torch. Users may choose any encoder, and not all of them can be traced.
    """

    def __init__(self, network: nn.Module, inputs: Sequence[torch.Tensor], int8_ranges: Ranges | None) -> None:
        *_, self._head = network.parameters()
        self._head_as_compiled = self._head.detach().clone()
        self._idle: dict[int, list[Any]] = defaultdict(list)  # by their number of threads
        self._core = _import_openvino().Core()
        images, *sizes = inputs
        probe = images[:1, :, :_PROBE_SIDE, :_PROBE_SIDE], *(each[:1] for each in sizes)
        with torch.no_grad():
            expected = network(*probe)
        try:
            source = in_int8(network, int8_ranges) if int8_ranges else network
            self._graph = self._core.read_model(onnx_graph(source, is_classifier=bool(sizes)))
            found = self(probe)
        except RuntimeError:
            found = torch.empty(0)
        slack = (0.1 if int8_ranges or has_bf16(images.device) else 0.001) * max(1, float(expected.abs().mean()))
        self.is_faithful = found.shape == expected.shape and float((found - expected).abs().mean()) <= slack

    @property
    def is_outdated(self) -> bool:
        """A host may load other weights into the same network."""
        return not torch.equal(self._head, self._head_as_compiled)

    def __call__(self, inputs: Sequence[torch.Tensor]) -> torch.Tensor:
        idle = self._idle[threads := torch.get_num_threads()]
        try:
            runner = idle.pop()
        except IndexError:
            settings = {
                "INFERENCE_NUM_THREADS": threads,
                "INFERENCE_PRECISION_HINT": "bf16" if has_bf16(inputs[0].device) else "f32",
                "ENABLE_CPU_PINNING": False,  # every runner would take the same cores
            }
            runner = self._core.compile_model(self._graph, "CPU", settings).create_infer_request()
        result = runner.infer([each.contiguous().numpy() for each in inputs], share_inputs=True)[0]
        idle.append(runner)
        return torch.from_numpy(result)


def _import_openvino() -> ModuleType:
    """Its import alone would report to its makers. Without the telemetry package, it uses a stub that does nothing."""
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    return openvino
