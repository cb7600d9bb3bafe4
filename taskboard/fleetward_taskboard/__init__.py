"""The task board: finds and repairs faults in a project's tasks.md, and assigns its tasks.

`file` parses and edits tasks.md. `live` runs the board in the daemon. The modules at this level
need no daemon, and serve both `live` and the `fleetward tasks` commands.
"""
