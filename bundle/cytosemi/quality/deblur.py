"""Blind deblurring under a sparse-gradient prior.

The model is y = k ∗ x + noise, with both the kernel k and the sharp image x unknown. Two estimates alternate:

    x = argmin ‖k ∗ x − y‖² + λ ‖∇x‖₀        a cartoon of the image, which keeps its main edges and makes them steps
    k = argmin ‖k ∗ ∇x − ∇y‖² + γ ‖k‖²       the blur that turns those steps into the observed edges

The cartoon serves only to find k. The result is deconvolved with a quadratic prior, which keeps chromatin texture.
"""

import numpy as np
from scipy import fft, ndimage

from cytosemi.data.images import luminance
from cytosemi.errors import InputError

_ALTERNATIONS = 8
_FIRST_SPARSITY, _LAST_SPARSITY = 4e-3, 1e-3  # λ, for intensities in 0–1; finer edges join as the kernel improves
_KERNEL_RIDGE = 1e-2  # γ, as a share of the cartoon's gradient energy
# Taps under this share of the largest are set to zero. The kernel grows freely at first; then it loses the wide skirt
# that a cell's own soft edges give it, and that would over-sharpen.
_FIRST_CUTOFF, _LAST_CUTOFF = 0.08, 0.3
_SMOOTHNESS = 0.03  # μ


def deblur(image: np.ndarray, kernel_size: int = 11) -> np.ndarray:
    """Restore a (3, H, W) uint8 image whose blur is unknown, and at most `kernel_size` pixels wide."""
    return deconvolve(image, estimate_kernel(image, kernel_size))


def estimate_kernel(image: np.ndarray, kernel_size: int = 11) -> np.ndarray:
    """The blur of a (3, H, W) uint8 image, as a square, centred, non-negative kernel that sums to 1."""
    if kernel_size < 3 or kernel_size % 2 == 0:
        raise InputError(f"kernel_size must be an odd number of at least 3, not {kernel_size}.")
    grey = luminance(image)
    kernel = np.zeros((kernel_size, kernel_size), np.float32)
    kernel[kernel_size // 2, kernel_size // 2] = 1
    if np.ptp(grey) < 1:
        return kernel
    # Stretching the contrast lets one λ serve pale and dense stains.
    blurred = _make_periodic((grey - grey.min()) / np.ptp(grey), 2 * kernel_size)
    schedule = np.geomspace((_FIRST_SPARSITY, _FIRST_CUTOFF), (_LAST_SPARSITY, _LAST_CUTOFF), _ALTERNATIONS)
    for sparsity, cutoff in schedule.tolist():
        edges = _sharp_edges(blurred, kernel, sparsity)
        edges[:, grey.shape[0] - 1 :] = edges[:, :, grey.shape[1] - 1 :] = 0  # the margin says nothing of the blur
        if edges.any():
            kernel = _fit_kernel(edges, _gradient(blurred), kernel_size, cutoff)
    return kernel


def deconvolve(image: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """argmin ‖k ∗ x − y‖² + μ ‖∇x‖² for each channel of a (3, H, W) uint8 image y."""
    blurred = _make_periodic(image.astype(np.float32), 2 * len(kernel))
    shape = blurred.shape[1:]
    transfer = _transfer(kernel, shape)
    spectrum = transfer.conj() * fft.rfft2(blurred) / (np.abs(transfer) ** 2 + _SMOOTHNESS * _gradient_power(shape))
    restored = fft.irfft2(spectrum, shape)[:, : image.shape[1], : image.shape[2]]
    return restored.round().clip(0, 255).astype(np.uint8)


def _sharp_edges(blurred: np.ndarray, kernel: np.ndarray, sparsity: float) -> np.ndarray:
    """The cartoon's gradient, (2, H, W), by half-quadratic splitting: threshold ∇x, solve for x, couple them harder."""
    transfer = _transfer(kernel, blurred.shape)
    evidence, blur_power = transfer.conj() * fft.rfft2(blurred), np.abs(transfer) ** 2
    gradient_power = _gradient_power(blurred.shape)
    cartoon = blurred
    for coupling in (2 * sparsity * 2.0 ** np.arange(14)).tolist():
        edges = _gradient(cartoon)
        edges *= (edges**2).sum(0) > sparsity / coupling
        adjoint = np.roll(edges[0], 1, 0) + np.roll(edges[1], 1, 1) - edges.sum(0)
        spectrum = (evidence + coupling * fft.rfft2(adjoint)) / (blur_power + coupling * gradient_power)
        cartoon = fft.irfft2(spectrum, blurred.shape)
    return edges


def _fit_kernel(edges: np.ndarray, observed: np.ndarray, size: int, cutoff: float) -> np.ndarray:
    """Solve the normal equations for the kernel's taps alone, then make the taps a centred distribution."""
    shape = edges.shape[1:]
    spectrum = fft.rfft2(edges)
    auto = fft.irfft2((np.abs(spectrum) ** 2).sum(0), shape)
    cross = fft.irfft2((spectrum.conj() * fft.rfft2(observed)).sum(0), shape)
    rows, columns = np.indices((size, size)).reshape(2, -1) - size // 2
    gram = auto[rows[:, None] - rows, columns[:, None] - columns] + _KERNEL_RIDGE * auto[0, 0] * np.eye(size**2)
    kernel = np.linalg.solve(gram, cross[rows, columns]).reshape(size, size)
    kernel[kernel < cutoff * kernel.max()] = 0
    # A kernel off its centre would shift the restored image.
    kernel = ndimage.shift(kernel, size // 2 - np.array(ndimage.center_of_mass(kernel)), order=1, mode="grid-constant")
    return (kernel / kernel.sum()).astype(np.float32)


def _make_periodic(image: np.ndarray, margin: int) -> np.ndarray:
    """Extend the last two axes with a ramp back to their start, as a seam would ring under the Fourier transform."""
    for axis in (-1, -2):
        length = image.shape[axis]
        ramp = np.linspace(0, 1, fft.next_fast_len(length + margin, real=True) - length + 2, dtype=np.float32)[1:-1]
        image = np.moveaxis(image, axis, -1)
        image = np.concatenate([image, image[..., -1:] * (1 - ramp) + image[..., :1] * ramp], -1)
        image = np.moveaxis(image, -1, axis)
    return image


def _gradient(image: np.ndarray) -> np.ndarray:
    return np.stack([np.roll(image, -1, 0) - image, np.roll(image, -1, 1) - image])


def _gradient_power(shape: tuple[int, ...]) -> np.ndarray:
    """The squared transfer function of `_gradient`, summed over both directions."""
    rows, columns = np.sin(np.pi * fft.fftfreq(shape[0])), np.sin(np.pi * fft.rfftfreq(shape[1]))
    return (4 * (rows[:, None] ** 2 + columns**2)).astype(np.float32)


def _transfer(kernel: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    padded = np.zeros(shape, np.float32)
    padded[: len(kernel), : len(kernel)] = kernel
    return fft.rfft2(np.roll(padded, -(len(kernel) // 2), (0, 1)))
