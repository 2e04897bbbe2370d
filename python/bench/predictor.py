"""The model that is measured. As a program, it is the process that restarts: it loads the model
from a folder, and prints the checksum of its first answer."""

from __future__ import annotations

import os
import sys
import time
import zlib
from pathlib import Path
from typing import Any

import torch
import transformers

import understudy

GOOD = list(range(32))
BAD = [99_999]


def checksum_of(logits: torch.Tensor) -> int:
    return zlib.crc32(logits.numpy())


class Predictor:
    def __init__(self, model: Any, seen_file: Path | None = None) -> None:
        self.model, self.seen_file = model, seen_file
        self.logits(GOOD)

    @understudy.method(idempotent=True)
    def logits(self, ids: list[int]) -> torch.Tensor:
        try:
            with torch.inference_mode():
                return self.model(torch.tensor([ids], device=self.model.device)).logits[0, -1].cpu()
        except (RuntimeError, IndexError):
            if self.seen_file:
                self.seen_file.write_text(str(time.monotonic_ns()))
            if self.model.device.type == "cpu":
                os.abort()  # as a failed assert does there
            raise

    def card_memory(self) -> int:
        free, total = torch.cuda.mem_get_info() if self.model.device.type == "cuda" else (0, 0)
        return int(total - free)


if __name__ == "__main__":
    loaded = transformers.GPT2LMHeadModel.from_pretrained(sys.argv[1], dtype="auto").to(sys.argv[2])
    with torch.inference_mode():
        first = loaded(torch.tensor([GOOD], device=loaded.device)).logits[0, -1].cpu()
    print(checksum_of(first), flush=True)
