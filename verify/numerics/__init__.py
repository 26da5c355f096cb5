"""Exact, outward-rounded and double-double arithmetic."""
