"""What a certificate is about, and how that differs between two of them."""

# Some certificates of format 1 lack these. The operator's hash defines the problem anyway.
OF_A_GRAPH = ("graph", "transform")


def definition(
    inputs: dict[str, str], settings: dict[str, str], accept: dict[str, str] | None
) -> dict[str, str]:
    """All that says what is to be computed, and how well."""
    return inputs | settings | {f"accept.{key}": limit for key, limit in (accept or {}).items()}


def changed(then: dict[str, str], now: dict[str, str]) -> list[str]:
    """Each difference between two definitions, in words."""

    def shown(value: str | None) -> str:
        return "absent" if value is None else value if len(value) < 40 else f"{value[:12]}..."

    return [
        f"{key} is {shown(now.get(key))}, and was {shown(then.get(key))}"
        for key in then | now
        if then.get(key) != now.get(key) and (key in then or key not in OF_A_GRAPH)
    ]
