"""The benchmark: `make bench`. docs/performance.md has its figures."""
