"""A network as an ONNX graph that takes images of any size."""

import io
import threading
import warnings

import torch
from torch import nn

_ANY_SIZE = {0: "batch", 2: "height", 3: "width"}
_EXPORTING = threading.Lock()  # the exporter keeps its state in globals


def example_inputs(is_classifier: bool) -> tuple[torch.Tensor, ...]:
    """For tracing: of no round size, so that padding is part of the trace."""
    return torch.linspace(0, 1, 2 * 3 * 70 * 90).view(2, 3, 70, 90), *([torch.zeros(2, 2)] if is_classifier else [])


def onnx_graph(network: nn.Module, is_classifier: bool) -> bytes:
    inputs, graph = {"image": _ANY_SIZE} | ({"size": {0: "batch"}} if is_classifier else {}), io.BytesIO()
    names = {"input_names": list(inputs), "output_names": ["pred"]}
    axes, example = inputs | {"pred": {0: "batch"} if is_classifier else _ANY_SIZE}, example_inputs(is_classifier)
    # The tracer warns that it is old, and of each constant that it records.
    with _EXPORTING, warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(network, example, graph, dynamo=False, opset_version=17, dynamic_axes=axes, **names)  # type: ignore[arg-type]
    return graph.getvalue()
