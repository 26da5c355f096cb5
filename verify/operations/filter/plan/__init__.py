"""What is proved before dispatch: the degree, and the error in norm.

See docs/error-analysis/planning.md.
"""
