"""Pure functions from an `Exchange` to a `Call`: one module per API, one per framing. Start at `reading.py`."""
