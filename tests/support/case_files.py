"""Case files of references."""

from pathlib import Path

HEAD = "import torch\nfrom torch import nn\nimport torch.nn.functional as F\n"


def write_code(name, code):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(f"{HEAD}{code}\n")


def write_case(code, inputs, keys="", kernel=None):
    """`code` goes to ref.py and defines f. `kernel` goes to mine.py and defines g."""
    write_code("ref.py", code)
    if kernel:
        write_code("mine.py", kernel)
        keys = f'kernel = "mine.py:g"\n{keys}'
    Path("case.toml").write_text(
        f'operation = "reference"\nreference = "ref.py:f"\n{keys}\n[inputs]\n{inputs}\n'
    )
    return "case.toml"
