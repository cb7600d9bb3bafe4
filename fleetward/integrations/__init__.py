"""Support for particular orchestrators, one folder each."""
