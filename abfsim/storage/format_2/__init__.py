"""The converter from format 2 to format 3.

It is frozen: it describes what that release wrote, and must not follow a change to today's kernels.
"""
