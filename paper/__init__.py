"""The experiments that the paper lacks: five questions, each with a figure and a table.

`make paper` runs them, and writes one page. The same command continues after an interruption.
"""
