"""RSAA's building blocks. Equation numbers are those of Pan et al., 2024."""

from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional


def pad_to_multiple(images: torch.Tensor, multiple: int) -> torch.Tensor:
    """Repeat the last rows and columns. No branch may depend on the size: a trace would keep only its example's."""
    rows, columns = images.shape[2], images.shape[3]
    padding = [0, (multiple - columns % multiple) % multiple, 0, (multiple - rows % multiple) % multiple]
    return functional.pad(images, padding, mode="replicate")


class ResidualUnit(nn.Module):
    """Two 3×3 convolutions with batch normalisation and ReLU (Eqs. 1–2), joined to a projection of the input."""

    def __init__(self, in_channels: int, out_channels: int, stride: int = 1) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(in_channels, out_channels, 3, stride, padding=1, bias=False),
            nn.BatchNorm2d(out_channels),
            nn.ReLU(inplace=True),
            nn.Conv2d(out_channels, out_channels, 3, padding=1, bias=False),
            nn.BatchNorm2d(out_channels),
        )
        self.shortcut = nn.Conv2d(in_channels, out_channels, 1, stride)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return torch.relu_(self.body(features) + self.shortcut(features))


class SqueezeExcitation(nn.Module):
    """y = σ(W₂ ReLU(W₁ z)) · x, where z is the mean of each channel of x (Eqs. 3–5).

    The paper's mean covers the whole input, so a pixel's class depends on how the image was tiled. With `cell`,
    the mean covers the 5×5 cells of that size around each position instead.
    """

    def __init__(self, channels: int, ratio: int, cell: int | None = None) -> None:
        super().__init__()
        hidden = max(channels // ratio, 2)
        self.cell = cell
        self.excite = nn.Sequential(
            nn.Conv2d(channels, hidden, 1), nn.ReLU(inplace=True), nn.Conv2d(hidden, channels, 1), nn.Sigmoid()
        )

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        if self.cell is None:
            return features * self.excite(features.mean((2, 3), keepdim=True))
        cells = functional.avg_pool2d(features, self.cell)
        weights = self.excite(functional.avg_pool2d(cells, 5, stride=1, padding=2, count_include_pad=False))
        return features * functional.interpolate(weights, scale_factor=float(self.cell))


class AtrousPyramid(nn.Module):
    """Z = C₁(concat_t BN(ReLU(C_rₜ(X)))): dilated branches, concatenated and mixed (Eqs. 6–8)."""

    def __init__(self, in_channels: int, branch_channels: int, out_channels: int, rates: Sequence[int]) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(in_channels, branch_channels, 3, padding=rate, dilation=rate),
                nn.ReLU(inplace=True),
                nn.BatchNorm2d(branch_channels),
            )
            for rate in rates
        )
        self.mix = nn.Conv2d(branch_channels * len(rates), out_channels, 1)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.mix(torch.cat([branch(features) for branch in self.branches], 1))


class AttentionGate(nn.Module):
    """Weigh the decoder's features by a map made from them and the encoder's, which are twice as large.

    Y = Pool(ReLU(C₃(BN(X_enc)))) + ReLU(C₃(BN(X_dec))); A = ReLU(C₁(BN(Y))); Z = A · X_dec (Eqs. 9–11).
    The paper's last ReLU is unbounded and can die; `bounded` puts a sigmoid in its place.
    """

    def __init__(self, encoder_channels: int, decoder_channels: int, hidden: int, bounded: bool) -> None:
        super().__init__()
        self.from_encoder = self._branch(encoder_channels, hidden)
        self.from_decoder = self._branch(decoder_channels, hidden)
        score = nn.Conv2d(hidden, 1, 1)
        nn.init.ones_(score.bias)  # type: ignore[arg-type]  # start open
        self.attend = nn.Sequential(nn.BatchNorm2d(hidden), score, nn.Sigmoid() if bounded else nn.ReLU())

    @staticmethod
    def _branch(in_channels: int, out_channels: int) -> nn.Module:
        return nn.Sequential(
            nn.BatchNorm2d(in_channels), nn.Conv2d(in_channels, out_channels, 3, padding=1), nn.ReLU(inplace=True)
        )

    def forward(self, encoded: torch.Tensor, decoded: torch.Tensor) -> torch.Tensor:
        joined = functional.max_pool2d(self.from_encoder(encoded), 2) + self.from_decoder(decoded)
        return self.attend(joined) * decoded
