"""The server as its clients see it: with random weights on any device, and with a real model."""

import contextlib
import importlib.util
import json
import os
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

for needed in "torch", "transformers", "aiohttp":
    if not importlib.util.find_spec(needed):
        pytest.skip(f"the example needs {needed}", allow_module_level=True)

MODEL = "distilbert/distilgpt2"
BAD_PROMPT = [1, 99_999]
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextlib.contextmanager
def serve(*options):
    command = [sys.executable, Path(__file__).with_name("server.py"), "--port", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1].removesuffix("/v1")
            process.terminate()
            assert process.wait(60) == 0
        finally:
            process.kill()


@pytest.fixture(scope="module")
def url():
    with serve("--random", "2") as address:
        yield address


def post(url, body):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return OPENER.open(f"{url}/v1/completions", data, timeout=120)


def refusal(url, body):
    with pytest.raises(urllib.error.HTTPError) as caught:
        post(url, body)
    assert caught.value.code == 400
    return json.load(caught.value)["error"]


def health(url):
    return json.load(OPENER.open(f"{url}/health"))


def texts(response):
    with response:
        for line in response:
            if line.startswith(b"data: {"):
                yield json.loads(line[5:])["choices"][0]["text"]


@pytest.mark.parametrize("trouble", ["bad token", "kill"])
def test_other_streams_go_on_with_the_same_text(url, trouble):
    bodies = [
        {"prompt": f"stream {n}", "max_tokens": 60, "seed": n, "temperature": n / 2, "top_p": 0.9}
        for n in range(3)
    ]
    calm = [json.load(post(url, body))["choices"][0]["text"] for body in bodies]
    before = health(url)
    streams = [texts(post(url, {**body, "stream": True})) for body in bodies]
    begun = [next(stream) + next(stream) for stream in streams]
    on_card = before["backend"] == "cuda"
    if trouble == "kill":
        os.kill(before["worker_pid"], signal.SIGKILL)
    else:
        code = refusal(url, {"prompt": BAD_PROMPT, "stream": True})["code"]
        assert code == ("DeviceAssertError" if on_card else "IndexError")
    assert [start + "".join(rest) for start, rest in zip(begun, streams, strict=True)] == calm
    assert len(set(calm)) == len(calm)
    json.load(post(url, {"prompt": "after", "max_tokens": 1}))
    assert health(url)["generation"] == before["generation"] + (trouble == "kill" or on_card)


def test_a_stop_is_left_out_even_if_it_spans_tokens(url):
    body = {"prompt": "x", "max_tokens": 20, "seed": 1}
    text = json.load(post(url, body))["choices"][0]["text"]
    body["stop"] = [text[8:11], text[3:5] + "\n"]
    choice = json.load(post(url, body))["choices"][0]
    assert (choice["text"], choice["finish_reason"]) == (text[:8], "stop")
    assert "".join(texts(post(url, {**body, "stream": True}))) == text[:8]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"\xff{", "not JSON"),
        ([], "JSON object"),
        ({}, "prompt must be"),
        ({"prompt": ""}, "empty"),
        ({"prompt": [2**70]}, "prompt must be"),
        ({"prompt": "x" * 1020}, "context of 1024"),
        ({"prompt": "x", "max_tokens": 1.5}, "max_tokens must be a whole number"),
        ({"prompt": "x", "temperature": float("nan")}, "temperature must be"),
        ({"prompt": "x", "stop": [""]}, "stop must be"),
        ({"prompt": "x", "logprobs": 0}, "logprobs is not supported"),
        ({"prompt": ["x"] * 65, "n": 2}, "128 choices"),
    ],
)
def test_a_malformed_request_is_told_why(url, body, words):
    assert words in refusal(url, body)["message"]


def test_the_metrics_have_the_devices_and_the_servers(url):
    json.load(post(url, {"prompt": "x", "max_tokens": 1}))
    lines = OPENER.open(f"{url}/metrics").read().decode().splitlines()
    figures = dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    assert int(figures['completions_requests_total{status="200"}']) > 0
    assert any(name.startswith("understudy_device") for name in figures)


@pytest.mark.skipif(bool(os.environ.get("HF_HUB_OFFLINE")), reason="it downloads a model")
def test_the_openai_client_gets_what_transformers_generates():
    openai = pytest.importorskip("openai", reason="openai is not installed")
    import transformers

    prompts = ["The capital of France is", "Once upon a time,", "日本語の"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)
    right = []
    for prompt in prompts:
        given = tokenizer(prompt, return_tensors="pt")
        tokens = model.generate(**given, max_new_tokens=24, do_sample=False)[0]
        right.append(tokenizer.decode(tokens[given.input_ids.shape[1] :], skip_special_tokens=True))

    with serve("--model", MODEL, "--device", "host") as url, ThreadPoolExecutor() as pool:
        http = openai.DefaultHttpxClient(trust_env=False)
        client = openai.OpenAI(base_url=f"{url}/v1", api_key="unused", http_client=http)
        assert [each.id for each in client.models.list()] == [MODEL]

        def create(prompt, **options):
            return client.completions.create(
                model=MODEL, prompt=prompt, max_tokens=24, temperature=0, **options
            )

        whole = create(prompts)
        assert [choice.text for choice in whole.choices] == right
        assert whole.usage.completion_tokens == 3 * 24

        streams = [
            create(each, stream=True, stream_options={"include_usage": True}) for each in prompts
        ]
        readers = [pool.submit(list, stream) for stream in streams]
        with pytest.raises(openai.BadRequestError, match="out of range"):
            create(BAD_PROMPT)
        os.kill(health(url)["worker_pid"], signal.SIGKILL)
        for reader, text in zip(readers, right, strict=True):
            *chunks, last = reader.result()
            assert "".join(chunk.choices[0].text for chunk in chunks) == text
            assert (chunks[-1].choices[0].finish_reason, last.usage.completion_tokens) == (
                "length",
                24,
            )
