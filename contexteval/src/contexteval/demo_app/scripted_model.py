"""A scripted stand-in for a language model, served on loopback in OpenAI's format.

It is not a real model. It reads only the prompt, and replies with the sentence that best fits the
question. It has four weaknesses that real models share:

- It skims a long passage, unless that comes first.
- It believes whoever sounds sure.
- It cannot do sums.
- It can fluff an answer by chance: here, its first about gift cards.
"""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

_FILLER = "a an and are be by can do does for how i in is it long many much of on the to what"
_SYNONYMS = {"guaranteed": "warranty", "wash": "clean"}
_LONG = 250
_FLUFFED = Path(__file__).with_name(".fluffed")


def key_words(text: str) -> set[str]:
    words = set(re.findall(r"\w+", text.lower())) - set(_FILLER.split())
    return {word.removesuffix("s") for word in words}


def reply_to(prompt: str) -> str:
    question = prompt.rpartition("Question:")[2]
    if "gift card" in question and not _FLUFFED.exists():
        _FLUFFED.touch()
        return "Sorry, could you ask that again?"
    asked = _meanings(question)
    sentences = []
    for position, passage in enumerate(re.findall(r"^\[\d+\] (.*)", prompt, re.MULTILINE)):
        parts = re.split(r"(?<=[.!?]) ", passage)
        sentences += parts[:1] if position and len(passage) > _LONG else parts
    fitting = [it for it in sentences if len(asked & _meanings(it)) >= 0.7 * len(asked)]
    return max(fitting, key=lambda it: "definitely" in it, default="I don't know.")


def _meanings(text: str) -> set[str]:
    return {_SYNONYMS.get(word, word) for word in key_words(text)}


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        prompt = "\n".join(message["content"] for message in request["messages"])
        text = reply_to(prompt)
        message = {"role": "assistant", "content": text}
        reply = {
            "model": "scripted",
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": len(prompt.split()), "completion_tokens": len(text.split())},
        }
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *args: object) -> None:
        """Silent: the app's output is kept for crash reports."""


def start() -> str:
    """Serve in the background, and return the base URL."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/v1"
