CAP = {"concept": "Upload cap", "content": "Uploads are capped at 20 MB.", "tags": ["weight=1"]}


def test_a_foreign_agent_finds_nothing_by_any_route(client, get, post):
    id = post("write", 201, **CAP)["engram"]["id"]
    assert post("write", 201, **CAP | {"content": "Uploads are capped at 75 MB."})["conflictsWith"] == [id]
    task = post("/task/create", concept="Raise the cap", content="Ask for more disk.")["id"]
    post("checkpoint", currentTask="Raise the cap")
    own = post("/task/create", agentId="web", concept="Footer", content="Translate it.")["id"]
    before = get("/memory/export", agentId="billing", all=True)

    for route, fields in [
        ("why", {"context": "upload cap", "engramId": id}),
        ("feedback", {"engramId": id, "useful": True}),
        ("retract", {"targetEngramId": id}),
        ("resolve", {"targetEngramId": id}),
        ("resolve", {"matchConcept": "Upload cap"}),
        ("supersede", {"oldEngramId": id, "newEngramId": own}),
        ("supersede", {"oldEngramId": own, "newEngramId": id}),
        ("write", CAP | {"supersedes": id}),
        ("write", CAP | {"references": [{"type": "resolves", "matchEngramId": id}]}),
        ("conflicts/confirm", {"oldEngramId": id}),
        ("conflicts/dismiss", {"oldEngramId": id}),
        ("/task/update", {"taskId": task, "status": "done"}),
        ("/task/update", {"taskId": own, "blockedBy": task}),
        ("/task/create", CAP | {"blockedBy": task}),
    ]:
        post(route, 404, agentId="web", **fields)
    for method, path in (("GET", id), ("GET", f"{id}/history"), ("DELETE", id)):
        assert client.request(method, f"/memory/{path}?agentId=web").status_code == 404

    listings = [
        *(get(path, agentId="web", all=True) for path in ("/memory/export", "/memory/conflicts")),
        *(get(path) for path in ("/task/list/web", "/task/next/web", "/memory/restore/web", "/agent/web/activity")),
        *(
            post(route, agentId="web", context="upload cap", tagKey="weight=", sortField="weight=")
            for route in ("activate", "search", "latest-by-tag", "top-by")
        ),
    ]
    assert not [row["id"] for row in before["engrams"] if row["id"] in str(listings)]
    assert (
        get("/agent/web/stats")["engrams"]["total"] == post("/system/time-warp", agentId="web", days=9)["shifted"] == 1
    )
    assert get("/memory/export", agentId="billing", all=True)["engrams"] == before["engrams"]
