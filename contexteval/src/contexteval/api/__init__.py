"""contexteval from Python, pytest and MCP."""
