from awm.http.routes import conversations
from tests.http.documented import assert_documented

QUESTION = "What is the size cap on uploads?"


def test_a_decision_in_one_conversation_reaches_the_next(post, get):
    said = "We decided to cap uploads at 75 MB because of video receipts."
    learned = post("learn", sessionId="monday", prompt=said, answer="Done.")
    (captured,) = learned["captured"]
    assert (captured["content"], captured["origin"]) == (said, "capture")

    primed = post("prime", sessionId="friday", prompt=QUESTION)
    assert said in primed["text"]
    post("learn", 404, agentId="ops", primingId=primed["primingId"], answer=said)
    assert post("learn", primingId=primed["primingId"], answer=said)["used"] == [captured["id"]]

    log = get("/agent/billing/primings", sessionId="friday")
    assert [(each["tokens"], each["used"]) for each in log["primings"]] == [(primed["tokens"], [captured["id"]])]
    assert get("/agent/ops/primings")["primings"] == []
    for model, body in (
        (conversations.Learned, learned),
        (conversations.Primed, primed),
        (conversations.PrimingLog, log),
    ):
        assert_documented(model, body)


def test_pins_and_guards_hold_over_http(post, memory):
    rule = memory.write("Pushing", "Never run `git push --force` on main.")
    memory.pins.add(rule.id)
    memory.guards.add(rule.id)
    assert rule.content in post("/conversation/start", sessionId="monday")["text"]
    assert post("/conversation/start", sessionId="monday")["text"] == ""
    post("/conversation/compacted", sessionId="monday")
    assert rule.content in post("/conversation/start", sessionId="monday")["text"]
    assert post("/conversation/before-tool", sessionId="monday", command="git push --force")["guarded"]
    assert not post("/conversation/before-tool", sessionId="monday", command="git status")["guarded"]


def test_anchors_are_handed_over_and_no_request_makes_any(post, get, memory, tmp_path, monkeypatch):
    (tmp_path / "limits.py").write_text("CAP = 20\n")
    monkeypatch.chdir(tmp_path)
    local = memory.in_folder(tmp_path, agent="billing").write("Cap", "The cap is set in limits.py.")
    assert [anchor["path"] for anchor in get(f"/memory/{local.id}")["engram"]["anchors"]] == ["limits.py"]
    post("write", 400, agentId="ops", concept="Cap", content="See limits.py.", folder=str(tmp_path))
    remote = post("write", 201, agentId="ops", concept="Cap", content="See limits.py.")
    assert remote["engram"]["anchors"] == []


def test_a_read_only_server_primes_and_refuses_writes(connect, memory):
    memory.write("Upload cap", "Uploads are capped at 20 MB.")
    client = connect(memory.read_only())
    turn = {"agentId": "billing", "sessionId": "monday", "prompt": QUESTION}
    assert "20 MB" in client.post("/memory/prime", json=turn).json()["text"]
    assert client.post("/memory/write", json={"agentId": "billing", "concept": "a", "content": "b"}).status_code == 403
