"""What operations along rows show in a report."""

from verify.checking.certificate import Output
from verify.checking.protocol.plots import Bar, Bars
from verify.text import upper


def budget(output: Output) -> Bars:
    figures = {
        "an element may": output.max_abs_allowance,
        "the worst does": output.max_abs[1],
        "the norm may": output.relative_allowance,
        "the norm does": output.relative[1],
    }
    return Bars(
        "Error budget",
        "How far the derived allowance lets the output err, and how far it does. "
        "The norm is over that of the truth.",
        [Bar(name, size, upper(size), name.endswith("does")) for name, size in figures.items()],
    )


def any_order(passing: int, outer: int | None) -> str:
    return f"{passing:,}" if outer is None else f"{passing:,} to pass; past {outer:,} it fails"
