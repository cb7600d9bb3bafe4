"""The task board: a project's tasks.md, its faults and their remedies."""
