"""What the dashboard's pages and the summaries show, as values that are ready for JSON.

A view is a function of a `Source` and a `Scope`. Times are Unix seconds, except in the rows that
`Reports` makes.
"""
