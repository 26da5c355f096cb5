"""The regression gate: a packet's cases on today's code."""
