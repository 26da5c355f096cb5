"""The fused cells that PyTorch's LSTM and GRU use on a GPU. A workspace holds the gates."""

import torch
from torch import Tensor

from verify.operations.reference.pytorch.lowering.table import defines


def _biased(gates: Tensor, bias: Tensor | None) -> Tensor:
    return gates if bias is None else gates + bias


def _through_sigmoid(gradient: Tensor, gate: Tensor) -> Tensor:
    return gradient * (1 - gate) * gate


@defines("_thnn_fused_lstm_cell")
def lstm_cell(
    input_gates: Tensor,
    hidden_gates: Tensor,
    cx: Tensor,
    input_bias: Tensor | None,
    hidden_bias: Tensor | None,
) -> tuple[Tensor, ...]:
    i, f, c, o = (_biased(input_gates, input_bias) + _biased(hidden_gates, hidden_bias)).chunk(4, 1)
    i, f, c, o = i.sigmoid(), f.sigmoid(), c.tanh(), o.sigmoid()
    cy = f * cx + i * c
    return o * cy.tanh(), cy, torch.cat([i, f, c, o], 1)


@defines("_thnn_fused_lstm_cell_backward_impl")
def lstm_cell_backward(
    grad_hy: Tensor | None,
    grad_cy: Tensor | None,
    cx: Tensor,
    cy: Tensor,
    workspace: Tensor,
    result_type: torch.dtype,
) -> tuple[Tensor, ...]:
    (i, f, c, o), squashed = workspace.chunk(4, 1), cy.tanh()
    of_hy = torch.zeros_like(cy) if grad_hy is None else grad_hy
    of_cy = _biased(of_hy * o * (1 - squashed * squashed), grad_cy)
    parts = [
        _through_sigmoid(of_cy * c, i),
        _through_sigmoid(of_cy * cx, f),
        of_cy * i * (1 - c * c),
        _through_sigmoid(of_hy * squashed, o),
    ]
    of_gates = torch.cat(parts, 1).to(result_type)
    return of_gates, of_cy * f, of_gates.sum(0)


@defines("_thnn_fused_gru_cell")
def gru_cell(
    input_gates: Tensor,
    hidden_gates: Tensor,
    hx: Tensor,
    input_bias: Tensor | None,
    hidden_bias: Tensor | None,
) -> tuple[Tensor, ...]:
    inputs = _biased(input_gates, input_bias).chunk(3, 1)
    hidden = _biased(hidden_gates, hidden_bias).chunk(3, 1)
    reset, update = (inputs[0] + hidden[0]).sigmoid(), (inputs[1] + hidden[1]).sigmoid()
    new = (inputs[2] + reset * hidden[2]).tanh()
    return new + update * (hx - new), torch.cat([reset, update, new, hx, hidden[2]], 1)


@defines("_thnn_fused_gru_cell_backward")
def gru_cell_backward(
    grad_hy: Tensor, workspace: Tensor, result_type: torch.dtype
) -> tuple[Tensor, ...]:
    reset, update, new, hx, hidden = workspace.chunk(5, 1)
    of_new = grad_hy * (1 - update) * (1 - new * new)
    both = _through_sigmoid(of_new * hidden, reset), _through_sigmoid(grad_hy * (hx - new), update)
    of_input, of_hidden = (
        torch.cat([*both, own], 1).to(result_type) for own in (of_new, of_new * reset)
    )
    return of_input, of_hidden, grad_hy * update, of_input.sum(0), of_hidden.sum(0)
