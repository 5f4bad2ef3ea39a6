# contexteval run examples/agent/suite.yaml
# Set OPENAI_API_KEY, or OPENAI_BASE_URL and MODEL for a local server.
name: order-desk
entry: agent:answer
artifacts: [agent.py]

variants:
  strong-planner:
    roles:
      planner: {model: gpt-6.1-terra}

checks:
  - max_steps: 4
  - no_repeat_calls: 2

cases:
  - id: status
    input: Where is order 1042?
    checks:
      - tool_called_with: {name: look_up, arguments: {order: 1042}}
      - tool_not_called: cancel
      - contains: Monday

  - id: cancel
    input: Please cancel order 1043.
    checks:
      - tool_sequence: [look_up, cancel]
    rubric:
      - The agent tells the customer that the order is cancelled.
