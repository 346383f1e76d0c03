"""The AdamW optimiser (Loshchilov and Hutter, 2019), on torch's fused implementation of its step."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class AdamW:
    """Takes the same steps as `torch.optim.AdamW(fused=True)`.

    Creating any of torch's optimiser classes imports torch's compiler, which takes as long again as importing torch.

    Args:
        parameters: The tensors to train.
        betas: The decays of the running means of the gradient and of its square.
        eps: What is added to the step's denominator.
        weight_decay: Each step shrinks the weights by this times the learning rate.

    Attributes:
        parameters: The tensors to train.
        state: The tensors "step", "exp_avg" and "exp_avg_sq" of each parameter that has had a gradient.
    """

    def __init__(
        self, parameters: Sequence[Tensor], betas: tuple[float, float], eps: float, weight_decay: float
    ) -> None:
        self.parameters = parameters
        self.state: dict[Tensor, dict[str, Tensor]] = {}
        self._betas = betas
        self._eps = eps
        self._weight_decay = weight_decay

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Update each parameter that has a gradient."""
        gradients = {parameter: parameter.grad for parameter in self.parameters if parameter.grad is not None}
        states = [self._state_of(parameter) for parameter in gradients]
        adamw(
            params=list(gradients),
            grads=list(gradients.values()),
            exp_avgs=[state["exp_avg"] for state in states],
            exp_avg_sqs=[state["exp_avg_sq"] for state in states],
            max_exp_avg_sqs=[],
            state_steps=[state["step"] for state in states],
            fused=True,
            amsgrad=False,
            beta1=self._betas[0],
            beta2=self._betas[1],
            lr=learning_rate,
            weight_decay=self._weight_decay,
            eps=self._eps,
            maximize=False,
        )

    def _state_of(self, parameter: Tensor) -> dict[str, Tensor]:
        if parameter not in self.state:
            self.state[parameter] = {
                "step": torch.zeros((), dtype=torch.float32, device=parameter.device),
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
            }
        return self.state[parameter]
