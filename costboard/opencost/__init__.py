"""OpenCost's allocation API, for the programs that were written against it."""
