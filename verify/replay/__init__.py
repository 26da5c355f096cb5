"""Rechecks a packet on the standard library alone, with none of the prover's code.

A packet's `replay.py` is an archive of this folder's `*.py` files, and holds no more of verify.
"""
