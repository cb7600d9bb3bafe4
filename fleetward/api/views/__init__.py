"""Builds the views that the dashboard's pages and the CLI's summaries show.

Each view is built by a function of a `ViewContext` and a `Scope`. Their types are defined in
`fleetward_core.views`, and `api/routes/views.py` lists and serves them.
"""
