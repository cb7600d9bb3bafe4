"""Measures the detectors' accuracy on past runs, against labels and injected faults."""
