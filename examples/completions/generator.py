"""The supervised object: it gives one stream's next token."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from typing import Any

import torch

import understudy


@dataclass(frozen=True)
class Sampling:
    temperature: float
    top_p: float
    seed: int


def sample(logits: torch.Tensor, sampling: Sampling, position: int) -> int:
    """It depends on nothing but its arguments, so any worker draws the same token."""
    if sampling.temperature < 1e-5:
        return int(logits.argmax())
    odds = torch.softmax(logits / sampling.temperature, -1)
    if sampling.top_p < 1:
        ordered, tokens = odds.sort(descending=True, stable=True)
        odds[tokens[1:][ordered.cumsum(-1)[:-1] >= sampling.top_p]] = 0
    digest = hashlib.blake2b(f"{sampling.seed} {position}".encode(), digest_size=7).digest()
    generator = torch.Generator().manual_seed(int.from_bytes(digest))
    return int(torch.multinomial(odds, 1, generator=generator))


class Generator:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.caches: dict[str, tuple[int, Any]] = {}  # steps taken, and their keys and values
        self.next_token("warm-up", [0, 1], [2], Sampling(1, 0.9, 0))
        self.forget("warm-up")

    @understudy.method(idempotent=True, deadline=120)
    def next_token(
        self, stream: str, prompt: list[int], generated: list[int], sampling: Sampling
    ) -> int:
        """A standby has no cache, and takes the stream's steps again one by one. A single pass over
        all the tokens would be faster, but rounds differently, and might change the text."""
        steps = [prompt, *([token] for token in generated)]
        taken, cache = self.caches.pop(stream, (0, None))
        if taken >= len(steps):
            taken, cache = 0, None
        with torch.inference_mode():
            for tokens in steps[taken:]:
                ids = torch.tensor([tokens], device=self.model.device)
                output = self.model(ids, past_key_values=cache, use_cache=True)
                cache = output.past_key_values
            token = sample(output.logits[0, -1].float().cpu(), sampling, len(generated))
        self.caches[stream] = len(steps), cache
        return token

    @understudy.method(idempotent=True)
    def forget(self, stream: str) -> None:
        self.caches.pop(stream, None)
