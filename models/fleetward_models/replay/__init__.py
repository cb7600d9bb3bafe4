"""Work on past runs: replay, evaluation, training and tuning."""
