"""The formats of past runs. history.py lists them."""
