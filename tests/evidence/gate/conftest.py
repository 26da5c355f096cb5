from tests.support.certifying import _quickly, cache, certify  # noqa: F401
