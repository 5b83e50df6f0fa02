"""One small adapter for each framework. An adapter only opens and closes scopes."""

from otel_llm.patching import Integration

ADAPTERS = (Integration("crewai", "crewai", "otel_llm.frameworks.crewai"),)
