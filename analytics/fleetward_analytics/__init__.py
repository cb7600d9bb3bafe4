"""Computes features, baselines and KPIs from events with polars. Time is always an argument.

`timeline` turns events into running state, `features` reads that state at given times, and
`live` keeps it up to date for the daemon.
"""
