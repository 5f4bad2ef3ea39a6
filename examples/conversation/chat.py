"""A chat bot. Because it has a `history` parameter, it is given the earlier turns."""

import os

from openai import OpenAI

MODEL = os.environ.get("MODEL", "gpt-6-luna")
SYSTEM = {"role": "system", "content": "You help customers of an outdoor shop. Be brief."}
client = OpenAI()


def answer(message, history):
    messages = [SYSTEM, *history, {"role": "user", "content": message}]
    return client.chat.completions.create(model=MODEL, messages=messages).choices[0].message.content
