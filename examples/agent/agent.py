"""An order-desk agent with two tools. Only the `step` lines are for contexteval."""

import json
import os

from openai import OpenAI

import contexteval

MODEL = os.environ.get("MODEL", "gpt-6-luna")
ORDERS = {1042: "shipped on Monday", 1043: "not yet packed"}
client = OpenAI()


def look_up(order):
    return ORDERS.get(order, "no such order")


def cancel(order):
    return "cancelled" if ORDERS.get(order) == "not yet packed" else "cannot be cancelled"


FUNCTIONS = {"look_up": look_up, "cancel": cancel}
PARAMETERS = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
TOOLS = [
    {"type": "function", "function": {"name": it, "parameters": PARAMETERS}} for it in FUNCTIONS
]


def answer(request):
    messages = [
        {"role": "system", "content": "You run an order desk. Look an order up before you act."},
        {"role": "user", "content": request},
    ]
    with contexteval.step("act", role="planner"):
        for _ in range(6):
            reply = client.chat.completions.create(model=MODEL, messages=messages, tools=TOOLS)
            message = reply.choices[0].message
            if not message.tool_calls:
                break
            messages.append(message)
            for call in message.tool_calls:
                result = FUNCTIONS[call.function.name](**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return message.content or ""
