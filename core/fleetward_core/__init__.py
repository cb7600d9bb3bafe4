"""What every other package shares: vocabulary, settings, the home folder and the HTTP client.

It imports no heavy library.
"""
