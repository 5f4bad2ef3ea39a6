# contexteval run examples/prompt_suite/suite.yaml
# Set OPENAI_API_KEY, or OPENAI_BASE_URL and --model for a local server.
name: support-prompts
model: gpt-6-luna
max_tokens: 400

cases:
  - id: sentiment
    prompt: "Reply with one word, positive or negative. Review: {input}"
    input: The zip broke on the first day.
    expected: negative

  - id: extraction
    prompt: 'Reply with JSON only, as {"order": NUMBER}. Message: {input}'
    input: Hi, where is order 1042?
    checks:
      - json_path: {path: order, equals: 1042}

  - id: refund
    prompt: "Two tents cost $249 each. One is returned. {input}"
    input: How many dollars are refunded? Reply with the number.
    checks:
      - approx: 249

  - id: apology
    prompt: "Write a two-sentence apology for {input}."
    input: a late parcel
    scorers: [llm_judge, non_empty]
    rubric: Apologises sincerely, and promises no compensation.
