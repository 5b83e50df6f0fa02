"""Spans to OTLP: through our own exporter, or through the application's TracerProvider."""
