"""From a prompt to pieces of text, with a call to the supervised model for each token."""

from __future__ import annotations

import asyncio
import contextlib
import uuid
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import Any

import torch
import transformers

import understudy
from generator import Generator, Sampling
from request import BadRequest, Request

MOST_STREAMS = 64  # that have a cache on the card; others wait


@dataclass(frozen=True)
class Piece:
    """What one token adds to a choice."""

    index: int
    text: str
    finish_reason: str | None


class Letters:
    """The tokenizer of a model with random weights."""

    eos_token_id = None

    def encode(self, text: str) -> list[int]:
        return list(text.encode())

    def decode(self, tokens: list[int], **_: object) -> str:
        return "".join(chr(ord(" ") + token % 95) for token in tokens)


def settled(text: str, stops: list[str]) -> int:
    """How much of the text no later token can change, or make part of a stop."""
    end = len(text.rstrip("\N{REPLACEMENT CHARACTER}"))
    for start in range(max(0, end - max(map(len, stops), default=0)), end):
        if any(stop.startswith(text[start:end]) for stop in stops):
            return start
    return end


class Engine:
    def __init__(self, name: str, random_layers: int | None, backend: Any) -> None:
        if random_layers:
            torch.manual_seed(0)
            model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=random_layers))
            self.name, self.tokenizer = "random", Letters()
        else:
            model = transformers.AutoModelForCausalLM.from_pretrained(name)
            self.name, self.tokenizer = name, transformers.AutoTokenizer.from_pretrained(name)
        self.context = model.config.max_position_embeddings
        self.model = understudy.Supervised(
            Generator, understudy.sealed(model.eval()), backend=backend
        )
        self._room = asyncio.Semaphore(MOST_STREAMS)

    def encode(self, prompt: str | list[int], max_tokens: int) -> list[int]:
        if isinstance(prompt, str):
            prompt = self.tokenizer.encode(prompt.encode(errors="replace").decode())
        if not prompt:
            raise BadRequest("the prompt is empty")
        if len(prompt) + max_tokens > self.context:
            raise BadRequest(
                f"the prompt's {len(prompt)} tokens and max_tokens of {max_tokens} "
                f"do not fit the model's context of {self.context}"
            )
        return prompt

    async def pieces(self, request: Request, prompts: list[list[int]]) -> AsyncGenerator[Piece]:
        """Of one choice after another."""
        for index in range(len(prompts) * request.n):
            stream, text = uuid.uuid4().hex, ""
            generated: list[int] = []
            sampling = Sampling(request.temperature, request.top_p, request.seed + index)
            async with self._room:
                try:
                    reason = None
                    while not reason:
                        prompt, sent = prompts[index // request.n], len(text)
                        generated.append(
                            await self.model.next_token.submit(stream, prompt, generated, sampling)
                        )
                        text, reason = self._text_of(generated, request)
                        yield Piece(index, text[sent:], reason)
                finally:
                    with contextlib.suppress(understudy.Error):  # it is closed, or has failed
                        self.model.forget.submit(stream)

    def _text_of(self, generated: list[int], request: Request) -> tuple[str, str | None]:
        """The text that can be sent, and why it ends there, if it does."""
        text = self.tokenizer.decode(
            generated, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )
        if found := [text.index(stop) for stop in request.stops if stop in text]:
            return text[: min(found)], "stop"
        if generated[-1] == self.tokenizer.eos_token_id:
            return text, "stop"
        if len(generated) == request.max_tokens:
            return text, "length"
        return text[: settled(text, request.stops)], None
