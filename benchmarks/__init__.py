"""Timings and quality runs. docs/benchmarks.md gives the commands and the current figures."""
