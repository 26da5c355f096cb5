"""What an operation gives to the judge, the evidence and the timer. They know no more of it.

An operation needs a `Problem`, a `Plan` with `truths`, and for each of those a `Truth`. All that is
not abstract in these classes is optional. docs/structure.md shows how they fit together.
"""
