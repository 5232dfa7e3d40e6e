import base64
import io
import time
import traceback

import pytest
from PIL import Image
from support.judges import completion, mock_server

from physedit.errors import PhysEditError
from physedit.judges import Answer, load_judge
from physedit.judges import server as server_module
from physedit.pictures import resize

KEY = "sk-test-0123456789"


@pytest.fixture
def connect(servers_file, monkeypatch):
    monkeypatch.setattr(server_module, "FIRST_PAUSE", 0.001)

    def connect(server, more=""):
        text = f'\ufeff[desk]\r\nurl = "{server.url}/"\r\nmodel = "eyes"\r\nkey = " {KEY}"\r\n{more}'
        servers_file.write_bytes(text.encode())
        return load_judge("desk")

    return connect


def prompt_of(body):
    return body["messages"][0]["content"][-1]["text"]


def test_the_request_holds_the_picture_first_and_the_users_settings(connect, scene):
    with mock_server(lambda _: completion("Yes", {"Yes": 0.6, " yes": 0.2, "No": 0.2})) as server:
        judge = connect(server, "request = { max_tokens = 500 }")
        assert judge.ask([resize(scene, (1000, 2000))], ["Is it?"]) == [Answer(pytest.approx(0.8), "Yes")]
    [(path, headers, body)] = server.requests
    assert (path, headers["Authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
    assert (body["model"], body["max_tokens"], body["top_logprobs"], body["temperature"]) == ("eyes", 500, 20, 0)
    data = body["messages"][0]["content"][0]["image_url"]["url"].removeprefix("data:image/jpeg;base64,")
    assert Image.open(io.BytesIO(base64.b64decode(data))).size == (1024, 512)


def test_answers_keep_the_order_of_the_questions(connect, scene):
    def slower_for_early_questions(body):
        number = prompt_of(body)[0]
        time.sleep((6 - int(number)) / 100)
        return completion(number)

    with mock_server(slower_for_early_questions) as server:
        assert [answer.reply for answer in connect(server).ask([scene], list("012345"))] == list("012345")


@pytest.mark.parametrize(("text", "said"), [("No, there is none.", False), ("", None), (None, None)])
def test_without_logprobs_the_text_is_read(connect, scene, text, said):
    with mock_server(lambda _: completion(text)) as server:
        [answer] = connect(server).ask([scene], ["Is it?"])
    assert (answer.p_yes, answer.yes) == (None, said)


def test_the_first_word_of_a_hidden_thought_is_not_the_answer(connect, scene):
    with mock_server(lambda _: completion(None, {"Yes": 0.9})) as server:
        assert connect(server).ask([scene], ["Is it?"])[0].yes is None


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
@pytest.mark.parametrize(("text", "said"), [("No", False), ("", None)])
def test_a_separate_thought_is_kept_in_the_reply_and_is_not_the_answer(connect, scene, field, text, said):
    reply = completion(text, {"Yes": 0.9})
    reply["choices"][0]["message"][field] = "Yes, let me look"
    with mock_server(lambda _: reply) as server:
        [answer] = connect(server).ask([scene], ["Is it?"])
    assert (answer.yes, answer.p_yes, answer.reply) == (said, None, f"<think>Yes, let me look</think>{text}")


def test_pictures_for_this_machine_do_not_go_through_the_systems_proxy(connect, scene, monkeypatch):
    with mock_server(lambda _: completion("Yes")) as server, mock_server(lambda _: completion("No")) as proxy:
        for name in "no_proxy", "NO_PROXY":
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        assert connect(server).write([scene], "Plan") == "Yes"
    assert not proxy.requests


def test_a_server_that_refuses_logprobs_is_not_asked_for_them_again(connect, scene):
    with mock_server(lambda body: (400, "no logprobs", {}) if "logprobs" in body else completion("Yes")) as server:
        judge = connect(server)
        assert all(answer.yes for _ in range(2) for answer in judge.ask([scene], ["A?", "B?"]))
    assert len(server.requests) == 5


def test_429_and_500_are_retried(connect, scene):
    replies = iter([(429, "slow down", {"Retry-After": "0"}), (500, "oops", {}), completion("A plan")])
    with mock_server(lambda _: next(replies)) as server:
        assert connect(server).write([scene], "Plan") == "A plan"


@pytest.mark.parametrize(
    ("reply", "cause", "requests"),
    [
        ((429, "slow down", {}), r"429 \(slow down\)", 3),
        ((500, f"bad header Bearer {KEY}", {}), "500", 3),
        (None, "within 0.3 s", 3),
        ((401, f"Wrong key {KEY[:12]}***", {}), "check its key", 1),
        ((307, "", {"Location": "/elsewhere"}), "307", 1),
        ((200, f"<html>{KEY}</html>", {}), "other than a chat completion", 1),
    ],
)
def test_a_lasting_fault_ends_in_one_line_without_the_key(connect, scene, reply, cause, requests):
    with mock_server(lambda _: reply) as server, pytest.raises(PhysEditError, match=cause) as caught:
        connect(server, f"retries = 2\ntimeout = {30 if reply else 0.3}").write([scene], "Plan")
    assert len(server.requests) == requests
    assert KEY[:12] not in "".join(traceback.format_exception(caught.value))


def test_a_key_in_a_reply_is_removed(connect, scene):
    with mock_server(lambda _: completion(f"Your key is {KEY}")) as server:
        assert connect(server).ask([scene], ["Is it?"])[0].reply == "Your key is [key]"


class Cancelled(BaseException):
    pass


@pytest.mark.parametrize("reply", [None, (429, "", {"Retry-After": "25"})], ids=["hanging", "waiting to retry"])
def test_cancel_does_not_wait_for_the_server(connect, scene, reply):
    with mock_server(lambda _: reply) as server:

        def poll():
            if server.requests:
                raise Cancelled

        judge = connect(server, "timeout = 3600")
        judge.poll = poll
        with pytest.raises(Cancelled):
            judge.ask([scene], ["A?", "B?"])
    time.sleep(0.1)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f'[desk]\nmodel = "m"\nkey = "{KEY}"', "desk.url: Field required"),
        (f'[desk]\nurl = "127.0.0.1"\nmodel = "m"\nkey = "{KEY}"', "desk.url"),
        (f'[desk]\nurl = "http://127.0.0.1"\nmodel = "m"\napi_key = "{KEY}"', "desk.api_key"),
        (f'[desk]\nurl = "http://127.0.0.1"\nmodel = "m"\nkey = "{KEY}\\nx"', "desk.key"),
        (f"[desk]\nkey = {KEY}", "line 2"),
    ],
)
def test_a_mistake_in_the_settings_is_named_without_the_key(servers_file, text, cause):
    servers_file.write_text(text)
    with pytest.raises(PhysEditError, match=rf"servers\.toml: .*{cause}") as caught:
        load_judge("desk")
    assert KEY not in "".join(traceback.format_exception(caught.value))


def test_a_rubric_can_go_before_its_pictures(connect, scene):
    with mock_server(lambda _: completion("Score: 4")) as server:
        assert connect(server).write([scene, scene], "Rate these.", prompt_first=True) == "Score: 4"
    [(_, _, body)] = server.requests
    assert [part["type"] for part in body["messages"][0]["content"]] == ["text", "image_url", "image_url"]
