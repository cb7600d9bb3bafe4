"""The learned anomaly model: isolation forests and an optional classifier, and their files."""
