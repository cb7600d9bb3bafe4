"""Controls agents in tmux panes: finds their processes, reads screens, types and starts them.

It imports only core and knows no client. Its callers hand it the screen profiles to use.
"""
