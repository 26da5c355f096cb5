"""Rechecks a packet on the standard library alone, with none of the check's arithmetic.

A packet's `replay.py` is an archive of this folder's `*.py` files, and holds no more of verify.
"""
