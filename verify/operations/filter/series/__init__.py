"""Filters in a basis with a three-term recurrence: Chebyshev polynomials, exp and resolvents."""
