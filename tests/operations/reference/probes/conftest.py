import pytest


@pytest.fixture(autouse=True)
def _same_draws_in_any_order(torch, monkeypatch):
    from tests.support import probing, twins

    monkeypatch.setattr(probing, "_next_tensor", twins.drawing(torch.float32))
