"""Serve a converted flan-t5 model on loopback, in the shape of OpenAI's chat completions."""

import argparse
import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import ctranslate2
from tokenizers import Tokenizer


def complete(request, translator, tokenizer):
    prompt = tokenizer.encode("\n\n".join(it["content"] for it in request["messages"])).tokens
    [result] = translator.translate_batch(
        [prompt], beam_size=1, max_input_length=0, max_decoding_length=48
    )
    reply = result.hypotheses[0]
    text = tokenizer.decode([tokenizer.token_to_id(token) for token in reply])
    message = {"role": "assistant", "content": text}
    return {
        "id": "local",
        "object": "chat.completion",
        "created": 0,
        "model": request["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {
            "prompt_tokens": len(prompt),
            "completion_tokens": len(reply),
            "total_tokens": len(prompt) + len(reply),
        },
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the folder that the converter wrote")
    parser.add_argument("--port", type=int, default=8089)
    options = parser.parse_args()
    tokenizer = Tokenizer.from_file(str(options.model / "tokenizer.json"))
    translator = ctranslate2.Translator(
        str(options.model), inter_threads=min(4, os.cpu_count() or 1), intra_threads=1
    )

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            body = json.dumps(complete(request, translator, tokenizer)).encode()
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            """A line for each request would bury the one that says where the server is."""

    with ThreadingHTTPServer(("127.0.0.1", options.port), Handler) as server:
        print(f"Serving on http://127.0.0.1:{server.server_port}/v1", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
