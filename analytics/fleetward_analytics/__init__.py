"""polars: features, busy ratios, baselines and KPIs, as functions of events and a time."""
