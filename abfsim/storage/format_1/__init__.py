"""The converter from format 1 to format 2.

It is frozen: it describes what the first release wrote, and so repeats that release's layout and
defaults in its own words. It must not follow a change to today's.
"""
