"""What MONAI's adversarial trainer needs in order to learn from pairs."""

import torch
from ignite.engine import Engine, Events
from monai.losses import PatchAdversarialLoss
from monai.utils import AdversarialIterationEvents, AdversarialKeys, CommonKeys

_LEAST_SQUARES = PatchAdversarialLoss(criterion="least_squares", no_activation_leastsq=True)


class GeneratorLoss:
    """`weight` × mean (D(restored) − 1)². The weight is small: a strong adversary rewards invented detail."""

    def __init__(self, weight: float) -> None:
        self.weight = weight

    def __call__(self, restored: list[torch.Tensor]) -> torch.Tensor:
        return self.weight * _LEAST_SQUARES(restored[-1], target_is_real=True, for_discriminator=False)


def discriminator_loss(sharp: list[torch.Tensor], restored: list[torch.Tensor]) -> torch.Tensor:
    """(mean (D(sharp) − 1)² + mean D(restored)²) / 2. The last of a discriminator's outputs is its verdict."""
    real = _LEAST_SQUARES(sharp[-1], target_is_real=True, for_discriminator=True)
    return (real + _LEAST_SQUARES(restored[-1], target_is_real=False, for_discriminator=True)) / 2


class PairHandler:
    """Show the discriminator the sharp images as real. Left alone, the trainer shows it the damaged inputs."""

    def attach(self, engine: Engine) -> None:
        # The trainer has no such event yet while its handlers are attached.
        event = AdversarialIterationEvents.GENERATOR_MODEL_COMPLETED
        engine.add_event_handler(Events.STARTED, lambda: engine.add_event_handler(event, self._swap))

    @staticmethod
    def _swap(engine: Engine) -> None:
        output: dict = engine.state.output  # type: ignore[assignment]
        output[AdversarialKeys.REALS] = output[CommonKeys.LABEL]
        output[CommonKeys.LOSS] = output[AdversarialKeys.RECONSTRUCTION_LOSS] + output[AdversarialKeys.GENERATOR_LOSS]
