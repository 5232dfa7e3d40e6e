"""An OpenAI-compatible server (vLLM, llama.cpp, Ollama) as a judge."""

import base64
import io
import multiprocessing
import time
from collections.abc import Sequence
from multiprocessing.pool import ThreadPool
from threading import Event
from typing import Annotated, Any

import requests
from pydantic import AliasChoices, BaseModel, Field, ValidationError

from ..errors import PhysEditError
from ..pictures import Picture, to_pil
from .protocol import (
    ANSWER_TOKENS,
    WRITING_TOKENS,
    Answer,
    Poll,
    chat_content,
    question_prompt,
    without_thoughts,
    yes_probability,
)
from .settings import Server
from .views import shrink

FIRST_PAUSE = 1.0
"""Seconds before the first retry. Each later one waits twice as long."""

_LONGEST_PAUSE = 30.0
_POLL_INTERVAL = 0.05
_REQUESTS_AT_ONCE = 4
_PASSING_FAULTS = (408, 429, 500, 502, 503, 504)
_THIS_MACHINE = ("localhost", "127.0.0.1", "[::1]", "0.0.0.0")
_LOGPROBS = {"logprobs": True, "top_logprobs": 20}


class _Token(BaseModel):
    token: str
    logprob: float | None = None
    top_logprobs: list["_Token"] | None = None


class _Logprobs(BaseModel):
    content: list[_Token] | None = None


class _Message(BaseModel):
    content: str | None = None
    # vLLM and Ollama use the first name, and llama.cpp the second.
    reasoning: str | None = Field(None, validation_alias=AliasChoices("reasoning", "reasoning_content"))


class _Choice(BaseModel):
    message: _Message
    logprobs: _Logprobs | None = None


class _Completion(BaseModel):
    choices: Annotated[list[_Choice], Field(min_length=1)]


class _RefusalError(PhysEditError):
    """The server understood the request and will not serve it as it is."""


class ServerJudge:
    def __init__(self, name: str, server: Server, poll: Poll = lambda: None) -> None:
        self.name, self.poll = name, poll
        self._server = server
        self._takes_logprobs = True

    def ask(self, pictures: Sequence[Picture], questions: Sequence[str]) -> list[Answer]:
        images = [_image_part(picture) for picture in pictures]
        bodies = [self._body(images, question_prompt(question), ANSWER_TOKENS) for question in questions]
        # The first question goes alone, so that the others find the pictures in the server's prefix cache.
        try:
            first = self._answer(bodies[:1], self._takes_logprobs)
        except _RefusalError:
            if not self._takes_logprobs:
                raise
            first = self._answer(bodies[:1], logprobs=False)
            self._takes_logprobs = False
        return first + self._answer(bodies[1:], self._takes_logprobs)

    def write(
        self, pictures: Sequence[Picture], prompt: str, *, max_tokens: int = WRITING_TOKENS, prompt_first: bool = False
    ) -> str:
        body = self._body([_image_part(picture) for picture in pictures], prompt, max_tokens, prompt_first)
        return self._answer([body], logprobs=False)[0].reply

    def _body(
        self, images: list[dict[str, Any]], prompt: str, max_tokens: int, prompt_first: bool = False
    ) -> dict[str, Any]:
        message = {"role": "user", "content": chat_content(images, prompt, prompt_first)}
        body = {"model": self._server.model, "messages": [message], "max_tokens": max_tokens, "temperature": 0}
        return body | self._server.request

    def _answer(self, bodies: list[dict[str, Any]], logprobs: bool) -> list[Answer]:
        """Send from daemon threads, so that this one can be cancelled, and Python can exit, while a request hangs."""
        abandoned = Event()
        extra = _LOGPROBS if logprobs else {}
        # A socket's time-out starts afresh with every byte, so it does not bound a reply that trickles.
        patience = (self._server.retries + 1) * 2 * self._server.timeout + self._server.retries * _LONGEST_PAUSE
        answers: list[Answer] = []
        with ThreadPool(_REQUESTS_AT_ONCE) as pool:
            pending = pool.imap(lambda body: self._post(extra | body, abandoned), bodies)
            deadline = time.monotonic() + patience
            try:
                while len(answers) < len(bodies):
                    self.poll()
                    try:
                        answers.append(pending.next(_POLL_INTERVAL))
                        deadline = time.monotonic() + patience
                    except multiprocessing.TimeoutError:
                        if time.monotonic() > deadline:
                            raise PhysEditError(f"The server '{self.name}' never finished its reply.") from None
            finally:
                abandoned.set()
        return answers

    def _post(self, body: dict[str, Any], abandoned: Event) -> Answer:
        server = self._server
        pause, fault = 0.0, ""
        for attempt in range(server.retries + 1):
            if abandoned.wait(min(pause, _LONGEST_PAUSE)):
                break
            pause = FIRST_PAUSE * 2**attempt
            try:
                response = self._send(body)
            except requests.Timeout:
                fault = f"did not answer within {server.timeout:g} s"
            except requests.RequestException as error:
                # The exception's text holds the address, which may hold a password.
                fault = f"cannot be reached ({type(error).__name__})"
            else:
                if response.status_code == 200:
                    return self._read(response)
                fault = f"answered {response.status_code} {self._explanation(response)}"
                if response.status_code not in _PASSING_FAULTS:
                    raise _RefusalError(f"The server '{self.name}' {fault}.")
                if (asked := response.headers.get("Retry-After", "")).isdecimal():
                    pause = float(asked)
        raise PhysEditError(f"The server '{self.name}' {fault}. Tries: {server.retries + 1}.")

    def _send(self, body: dict[str, Any]) -> requests.Response:
        server = self._server
        url = str(server.url).rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        headers = {"Authorization": f"Bearer {server.key}"} if server.key else {}
        with requests.Session() as session:
            # A system proxy must not get pictures meant for this machine, nor a redirect take them elsewhere.
            session.trust_env = server.url.host not in _THIS_MACHINE
            return session.post(url, json=body, headers=headers, timeout=server.timeout, allow_redirects=False)

    def _read(self, response: requests.Response) -> Answer:
        try:
            choice = _Completion.model_validate_json(response.content).choices[0]
        except ValidationError:
            raise PhysEditError(
                f"The server '{self.name}' sent something other than a chat completion. Its url usually ends in /v1."
            ) from None
        thought = f"<think>{choice.message.reasoning}</think>" if choice.message.reasoning else ""
        reply = self._without_key(thought + (choice.message.content or "")).strip()
        # A thought comes before the answer, so the first token's probabilities would be the thought's.
        tokens = choice.logprobs.content if choice.logprobs and reply and reply == without_thoughts(reply) else None
        likely = tokens[0].top_logprobs if tokens else None
        return Answer(yes_probability((t.token, t.logprob) for t in likely or () if t.logprob is not None), reply)

    def _explanation(self, response: requests.Response) -> str:
        # Servers quote parts of a rejected key, which no search for the whole would find.
        if response.status_code in (401, 403):
            return "(check its key)"
        return f"({' '.join(self._without_key(response.text).split())[:200]})"

    def _without_key(self, text: str) -> str:
        return text.replace(self._server.key, "[key]") if self._server.key else text


def _image_part(picture: Picture) -> dict[str, Any]:
    file = io.BytesIO()
    to_pil(shrink(picture)).save(file, "JPEG", quality=95, subsampling=0)
    return {
        "type": "image_url",
        "image_url": {"url": f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"},
    }
