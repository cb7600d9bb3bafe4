"""Detects trouble in agents' features, and replays, evaluates and trains on past runs.

`detectors` and `forests` give findings, `assess` gathers them for each instance and tick, and
`incidents` turns those assessments into incidents. The daemon and `replay` share that path.
"""
