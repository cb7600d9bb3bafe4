"""The daemon's HTTP API: routes, authentication, and the queries behind them."""
