"""The SDK: what an agent's or an orchestrator's own process imports to work with fleetward.

`instance` reports activity, `handlers` carries out remedies, `tasks` uses the task board, and
`stages` runs supervised pipelines. Nothing here imports a heavy library.
"""
