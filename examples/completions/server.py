"""A text-generation server with OpenAI's completions route, which outlives a device-side assert."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import json
import logging
import socket
import sys
import time
import uuid
from collections import Counter
from collections.abc import AsyncIterator
from typing import Any

from aiohttp import web

import understudy
from engine import Engine, Piece
from request import BadRequest, parse

logger = logging.getLogger("completions")


def describe(error: Exception) -> tuple[int, dict[str, Any]]:
    """A request that has faulted gets a 400, since clients would send it again after a 500."""
    if isinstance(error, BadRequest | IndexError | understudy.FaultError):
        status = 400
    elif isinstance(error, understudy.Error):
        status = 503
    else:
        logger.error("a request has failed", exc_info=error)
        status = 500
    kind = "invalid_request_error" if status == 400 else "server_error"
    return status, {
        "error": {"message": str(error), "type": kind, "param": None, "code": type(error).__name__}
    }


class Completion:
    """The JSON of one response, or of its chunks."""

    def __init__(self, model: str, prompts: list[list[int]]) -> None:
        self._head = {
            "id": f"cmpl-{uuid.uuid4().hex}",
            "object": "text_completion",
            "created": int(time.time()),
            "model": model,
        }
        self._prompt_tokens = sum(map(len, prompts))
        self.pieces: list[Piece] = []

    def of(self, choices: list[Piece]) -> dict[str, Any]:
        return {
            **self._head,
            "choices": [{**dataclasses.asdict(each), "logprobs": None} for each in choices],
        }

    def usage(self) -> dict[str, Any]:
        prompt, made = self._prompt_tokens, len(self.pieces)
        return {
            "usage": {
                "prompt_tokens": prompt,
                "completion_tokens": made,
                "total_tokens": prompt + made,
            }
        }

    def whole(self) -> dict[str, Any]:
        choices, text = [], ""
        for piece in self.pieces:
            text += piece.text
            if piece.finish_reason:
                choices.append(dataclasses.replace(piece, text=text))
                text = ""
        return self.of(choices) | self.usage()


class Server:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.requests = Counter({200: 0})
        self.tokens = 0
        self.app = web.Application()
        self.app.add_routes(
            [
                web.post("/v1/completions", self.complete),
                web.get("/v1/models", self.models),
                web.get("/health", self.health),
                web.get("/metrics", self.metrics),
            ]
        )

    async def complete(self, http: web.Request) -> web.StreamResponse:
        try:
            try:
                request = parse(json.loads(await http.read()))
            except (ValueError, RecursionError) as error:
                raise BadRequest(f"the body is not JSON: {error}") from None
            prompts = [self.engine.encode(each, request.max_tokens) for each in request.prompts]
            completion = Completion(self.engine.name, prompts)
            async with contextlib.aclosing(self.engine.pieces(request, prompts)) as pieces:
                if request.stream:  # the first token decides the status
                    self._add(completion, await anext(pieces))
                    return await self._stream(http, completion, pieces, request.include_usage)
                async for piece in pieces:
                    self._add(completion, piece)
            status, body = 200, completion.whole()
        except (web.HTTPException, ConnectionError):
            raise
        except Exception as error:
            status, body = describe(error)
        self.requests[status] += 1
        return web.json_response(body, status=status)

    def _add(self, completion: Completion, piece: Piece) -> None:
        completion.pieces.append(piece)
        self.tokens += 1

    async def _stream(
        self,
        http: web.Request,
        completion: Completion,
        pieces: AsyncIterator[Piece],
        with_usage: bool,
    ) -> web.StreamResponse:
        response = web.StreamResponse(
            headers={"Content-Type": "text/event-stream", "Cache-Control": "no-cache"}
        )

        async def send(event: dict[str, Any]) -> None:
            await response.write(f"data: {json.dumps(event)}\n\n".encode())

        status = 200
        with contextlib.suppress(ConnectionError):  # the client has gone
            await response.prepare(http)
            try:
                await send(completion.of(completion.pieces))
                async for piece in pieces:
                    self._add(completion, piece)
                    await send(completion.of([piece]))
                if with_usage:
                    await send(completion.of([]) | completion.usage())
            except ConnectionError:
                raise
            except Exception as error:
                status, body = describe(error)
                await send(body)
            await response.write_eof(b"data: [DONE]\n\n")
        self.requests[status] += 1
        return response

    async def models(self, _: web.Request) -> web.Response:
        model = {"id": self.engine.name, "object": "model", "created": 0, "owned_by": "local"}
        return web.json_response({"object": "list", "data": [model]})

    async def health(self, _: web.Request) -> web.Response:
        """Requests wait through a failover, so that counts as healthy."""
        info = self.engine.model.info()
        status = 200 if info.health in ("ready", "recovering") else 503
        return web.json_response(dataclasses.asdict(info), status=status)

    async def metrics(self, _: web.Request) -> web.Response:
        lines = [
            "# HELP completions_requests_total Requests that have ended, by HTTP status.",
            "# TYPE completions_requests_total counter",
            *(
                f'completions_requests_total{{status="{key}"}} {n}'
                for key, n in self.requests.items()
            ),
            "# HELP completions_tokens_total Tokens generated.",
            "# TYPE completions_tokens_total counter",
            f"completions_tokens_total {self.tokens}\n",
        ]
        return web.Response(text=self.engine.model.metrics() + "\n".join(lines))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", default="distilbert/distilgpt2", help="a name on the hub, or a folder"
    )
    parser.add_argument(
        "--random",
        type=int,
        nargs="?",
        const=12,
        metavar="LAYERS",
        help="GPT-2 with random weights, and no download",
    )
    parser.add_argument("--device", choices=["auto", "host", "cuda"], default="auto")
    parser.add_argument("--port", type=int, default=8000, help="on 127.0.0.1; 0 takes a free one")
    options = parser.parse_args()
    if options.random is not None and options.random < 1:
        parser.error("--random needs at least one layer")
    logging.basicConfig(format="%(asctime)s %(name)s: %(message)s")
    try:
        listener = socket.create_server(("127.0.0.1", options.port))
        engine = Engine(options.model, options.random, options.device)
    except (OSError, OverflowError, ValueError, understudy.Error) as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 2
    with engine.model:
        print(
            f"serving {engine.name} at http://127.0.0.1:{listener.getsockname()[1]}/v1", flush=True
        )
        web.run_app(Server(engine).app, sock=listener, handler_cancellation=True, print=None)
    return 0


if __name__ == "__main__":
    sys.exit(main())
