"""Spans from outside, ours or another instrumentation's, read into runs and judged.

The processor, `BudgetSpanProcessor` and `otel-llm import` all go through here.
"""
