"""Madrox, an orchestrator that runs Claude Code and Codex in tmux sessions of its own."""
