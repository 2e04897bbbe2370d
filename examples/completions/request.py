"""A request to the completions route, as OpenAI's API defines it."""

from __future__ import annotations

import secrets
from dataclasses import dataclass
from typing import Any

MOST_CHOICES = 128
MOST_STOPS = 4

# Fields that this server lacks, with the value that asks for nothing.
UNSUPPORTED = {
    "best_of": 1,
    "echo": False,
    "frequency_penalty": 0,
    "logit_bias": {},
    "logprobs": None,
    "presence_penalty": 0,
    "suffix": "",
}


class BadRequest(Exception):
    pass


@dataclass(frozen=True)
class Request:
    prompts: list[str | list[int]]
    n: int
    max_tokens: int
    temperature: float
    top_p: float
    seed: int
    stops: list[str]
    stream: bool
    include_usage: bool


def _number(body: dict[str, Any], name: str, default: float, least: float, most: float) -> Any:
    value = default if body.get(name) is None else body[name]
    is_whole = isinstance(default, int)
    if type(value) not in (int, type(default)) or not least <= value <= most:
        kind = "a whole number" if is_whole else "a number"
        raise BadRequest(f"{name} must be {kind} from {least} to {most}")
    return value


def _is_prompt(value: object) -> bool:
    """Token ids are not held to the vocabulary, on purpose. One that is outside it is the bug that
    this example survives: on a card it is a device-side assert. A real service would check too."""
    return isinstance(value, str) or (
        isinstance(value, list)
        and all(type(token) is int and abs(token) < 2**63 for token in value)
    )


def parse(body: object) -> Request:
    if not isinstance(body, dict):
        raise BadRequest("the body must be a JSON object")
    for name, nothing in UNSUPPORTED.items():
        if body.get(name) is not None and body[name] != nothing:
            raise BadRequest(f"{name} is not supported")
    prompt = body.get("prompt")
    prompts = [prompt] if _is_prompt(prompt) else prompt
    if not isinstance(prompts, list) or not all(map(_is_prompt, prompts)):
        raise BadRequest("prompt must be a string, a list of token ids, or a list of either")
    stop = body.get("stop") or []
    stops = [stop] if isinstance(stop, str) else stop
    if not (
        isinstance(stops, list)
        and len(stops) <= MOST_STOPS
        and all(isinstance(each, str) and each for each in stops)
    ):
        raise BadRequest(f"stop must be a string, or a list of up to {MOST_STOPS}")
    n = _number(body, "n", 1, 1, MOST_CHOICES)
    if n * len(prompts) > MOST_CHOICES:
        raise BadRequest(f"a request may have {MOST_CHOICES} choices")
    options = body.get("stream_options")
    return Request(
        prompts=prompts,
        n=n,
        max_tokens=_number(body, "max_tokens", 16, 1, 2**31),
        temperature=_number(body, "temperature", 1.0, 0, 2),
        top_p=_number(body, "top_p", 1.0, 0, 1),
        seed=_number(body, "seed", secrets.randbits(63), -(2**63), 2**63),
        stops=stops,
        stream=body.get("stream") is True,
        include_usage=isinstance(options, dict) and options.get("include_usage") is True,
    )
