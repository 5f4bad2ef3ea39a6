"""Suites: cases with checks, turns and structured input, and the settings to run them with."""
