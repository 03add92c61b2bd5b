"""The converter from format 3 to format 4.

It is frozen: it describes what that release wrote, and must not follow a change to today's kernels.
"""
