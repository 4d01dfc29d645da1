"""The generator's optimiser."""

from typing import Any

import torch
from torch import nn

_MOMENTUM = 0.9
_NEWTON_SCHULZ = 3.4445, -4.775, 2.0315


class MuonAdam(torch.optim.Adam):
    """Muon for the hidden convolutions, and Adam for the first, the last and the biases.

    Muon steps along the momentum with all its singular values set to about 1, and so learns in a few minutes what
    Adam needs several times as long for. torch's own takes no convolutions, and computes in bfloat16.
    """

    def __init__(self, network: nn.Module, lr: float) -> None:
        hidden = [parameter for parameter in network.parameters() if parameter.ndim == 4][1:-1]
        others = [parameter for parameter in network.parameters() if all(parameter is not each for each in hidden)]
        super().__init__([{"params": others}, {"params": hidden}], lr, betas=(_MOMENTUM, 0.99), fused=True)

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        group = self.param_groups[1]
        for weight in group["params"]:
            if not self.state[weight]:
                self.state[weight] = {"step": torch.zeros(()), "momentum": torch.zeros_like(weight)}
            momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
            direction = orthogonalised(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
            # This scale gives a step the size of Adam's, so that one rate serves both.
            weight.sub_(direction.reshape(weight.shape), alpha=group["lr"] * 0.2 * max(direction.shape) ** 0.5)
            weight.grad = None  # Adam passes it over
        super().step()


def orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """About U Vᵀ of the matrix U Σ Vᵀ."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
