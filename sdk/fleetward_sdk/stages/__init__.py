"""Supervised pipeline stages, with retries, timeouts, circuit breakers and resuming.

They run in the caller's process and need no daemon. `pipeline.Pipeline` is the entry point.
"""
