"""Rechecks a packet on the standard library alone, with none of the prover's code.

These modules, and each operation's `replay`, are joined into a packet's `replay.py`. So they
import each other's names with `from`, and no two define the same name.
"""
