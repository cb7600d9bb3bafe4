"""Vocabulary, settings and the client of the read API. Imports nothing heavy."""
