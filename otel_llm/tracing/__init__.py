"""From scopes and exchanges to spans.

The calling thread runs only `recorder`, `scopes`, `following` and `runtime`, which import little and note what
happened. The worker thread runs the rest, starting at `pipeline`.
"""
