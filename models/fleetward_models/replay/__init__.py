"""Loads past runs and replays them through the detectors, in this process or on Dask."""
