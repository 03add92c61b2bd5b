"""Sets of experiments that answer one question: grids, scaling, tuning and claims."""
