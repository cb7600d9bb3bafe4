"""The learned detectors: their inputs, fitting, calibration and files."""
