"""The task board in the daemon: follows tasks.md, reports its faults and assigns its tasks."""
