"""The process that owns the store: receivers, pane watcher, decision loop, API and dashboard."""
