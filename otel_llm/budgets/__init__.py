"""The rules, and the state that they need of a run. Pure: spans in, flags out, and time is the spans' own."""
