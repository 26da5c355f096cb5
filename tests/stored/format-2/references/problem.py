import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Conv1d(2, 3, 3)

    def forward(self, x):
        return self.layer(x).relu()


class ModelNew(Model):
    pass


def get_inputs():
    return [torch.randn(2, 2, 9)]


def get_init_inputs():
    return []
