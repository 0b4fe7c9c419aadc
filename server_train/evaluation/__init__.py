"""Splits, metrics, baselines, tuning and the report."""
