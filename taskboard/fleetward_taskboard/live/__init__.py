"""The board in the daemon: it follows the file, raises its faults and hands out its tasks."""
