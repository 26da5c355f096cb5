"""The enclosure, the allowance and the audit of a series."""
