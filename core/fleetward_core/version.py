"""The version of fleetward, which the package's metadata is also built from."""

__version__ = "0.1.0"
