"""turnmeter: a profiler for AI agents' bills."""
