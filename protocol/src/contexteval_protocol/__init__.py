"""Messages, trace types and framing shared by the orchestrator and its workers. No I/O."""
