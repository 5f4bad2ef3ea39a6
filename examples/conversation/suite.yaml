# contexteval run examples/conversation/suite.yaml
# Set OPENAI_API_KEY, or OPENAI_BASE_URL and MODEL for a local server.
name: chat
entry: chat:answer

cases:
  - id: remembers
    turns:
      - user: My order number is 1042.
        checks: [non_empty]
      - user: What is my order number?
        checks:
          - contains: 1042

  - id: after-a-tool
    turns:
      - user: Where is order 1042?
      - assistant: ""
        tool_calls: [{name: look_up, arguments: {order: 1042}}]
      - tool: shipped on Monday
      - assistant: It has shipped.
      - user: On which day?
        expected_answer: Monday
