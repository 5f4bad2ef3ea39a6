"""Token counts that need no tokenizer."""


def estimate_tokens(content: object) -> int:
    """Four bytes of UTF-8 to a token, which also suits scripts without spaces."""
    if isinstance(content, str):
        return -(-len(content if content.isascii() else content.encode(errors="replace")) // 4)
    if isinstance(content, dict):
        content = list(content.values())
    if isinstance(content, list | tuple):
        return sum(map(estimate_tokens, content))
    return int(isinstance(content, int))  # Already a token.
