"""Which kernel runs: the recipes, their guards, and the cost model."""
