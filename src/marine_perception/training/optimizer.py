"""Muon (orthogonalized momentum) for dense weight tensors, and AdamW for all other parameters."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from marine_perception.training.hardware import select_device

MUON_MOMENTUM = 0.95
ADAMW_BETAS = (0.9, 0.99)
WEIGHT_DECAY = 0.05
MIN_MUON_DIMENSION = 16  # of a weight tensor flattened to a matrix
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)  # the defaults of `torch.optim.Muon`
_NEWTON_SCHULZ_STEP_COUNT = 5
_ADAMW_UPDATE_RMS = 0.2  # Muon's updates are scaled to this, so that one learning rate suits both methods


class MuonAdamW(torch.optim.AdamW):
    """Both methods in one optimizer. `torch.optim.Muon` rejects convolution weights and does not batch matrices.

    Parameters under a submodule named `trunk`, the ImageNet backbone, use `backbone_learning_rate`.
    """

    def __init__(self, root: nn.Module, learning_rate: float, backbone_learning_rate: float) -> None:
        depthwise_ids = {
            id(layer.weight) for layer in root.modules() if isinstance(layer, nn.Conv2d) and layer.groups > 1
        }
        groups = defaultdict(list)
        for name, parameter in root.named_parameters():
            if not parameter.requires_grad:
                continue
            is_backbone = "trunk" in name.split(".")
            is_weight = parameter.ndim > 1
            is_large = is_weight and min(len(parameter), parameter[0].numel()) >= MIN_MUON_DIMENSION
            uses_muon = is_large and id(parameter) not in depthwise_ids
            groups[is_backbone, is_weight, uses_muon].append(parameter)
        # The order of the groups, and their keys "dense" and "peak_lr", are stored in checkpoints.
        parameter_groups = [
            {
                "params": parameters,
                "lr": backbone_learning_rate if is_backbone else learning_rate,
                "weight_decay": WEIGHT_DECAY if is_weight else 0.0,
                "dense": uses_muon,
            }
            for (is_backbone, is_weight, uses_muon), parameters in groups.items()
        ]
        super().__init__(parameter_groups, betas=ADAMW_BETAS)
        _, self._compute_dtype = select_device()
        for group in self.param_groups:
            group["peak_lr"] = group["lr"]

    def set_lr_factor(self, factor: float) -> None:
        """Set each group's learning rate to `factor` times its initial value."""
        for group in self.param_groups:
            group["lr"] = group["peak_lr"] * factor

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                if group["dense"] and (weights := [weight for weight in group["params"] if weight.grad is not None]):
                    self._apply_muon_step(weights, group["lr"], group["weight_decay"])
        super().step()
        return loss

    def _apply_muon_step(self, weights: list[Tensor], learning_rate: float, weight_decay: float) -> None:
        gradients = []
        momenta = []
        for weight in weights:
            assert weight.grad is not None
            if not self.state[weight]:  # AdamW requires a step count in every state that it restores
                self.state[weight].update(step=torch.tensor(0.0), momentum=torch.zeros_like(weight))
            gradients.append(weight.grad)
            momenta.append(self.state[weight]["momentum"])
            weight.grad = None  # makes AdamW skip it
        torch._foreach_lerp_(momenta, gradients, 1 - MUON_MOMENTUM)
        torch._foreach_lerp_(gradients, momenta, MUON_MOMENTUM)  # Nesterov momentum
        torch._foreach_mul_(weights, 1 - learning_rate * weight_decay)
        pairs_by_shape = defaultdict(list)
        for weight, direction in zip(weights, gradients, strict=True):
            pairs_by_shape[weight.shape].append((weight, direction))
        for shape, pairs in pairs_by_shape.items():
            matrices = torch.stack([direction for _, direction in pairs]).flatten(2)
            updates = orthogonalize_matrices(matrices.to(self._compute_dtype)).float().unflatten(2, shape[1:]).unbind()
            step_size = learning_rate * _ADAMW_UPDATE_RMS * max(matrices.shape[1:]) ** 0.5
            torch._foreach_sub_([weight for weight, _ in pairs], updates, alpha=step_size)


def orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Return `matrices` [N, rows, columns] with every singular value near 1, by Newton-Schulz iteration."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if is_tall else matrices
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(_NEWTON_SCHULZ_STEP_COUNT):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.mT if is_tall else x
