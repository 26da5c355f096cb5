"""The enclosure, the allowance and the audit."""
