import pytest

from argand.page.settings import AccessSettings
from tests.page import HOUR_MS, MINUTE_MS, START_MS, local_page, pumps

MUTE = {"action": "mute", "keys": ["a"], "duration_ms": HOUR_MS}


async def test_actions_are_off_by_default():
    async with local_page(access=AccessSettings()) as page:
        page.feed(pumps(10))
        assert await page.post(MUTE) == (403, "Actions are off. Start Argand with --page-token or --auth-header.")
        assert not (await page.get("access"))["may_act"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Authorization": "Bearer wrong"}, 403),
        ({"Authorization": ""}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "other.example"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({"Sec-Fetch-Site": "same-origin"}, 200),
    ],
)
async def test_only_the_page_itself_may_act_and_only_with_the_token(page, headers, status):
    page.feed(pumps(10))
    assert (await page.post(MUTE, headers))[0] == status
    assert bool((await page.get("latest", key="a"))["mutes"]) == (status == 200)


async def test_the_user_that_a_proxy_names_is_the_one_on_record():
    async with local_page(access=AccessSettings(auth_header="X-User")) as page:
        page.feed(pumps(10))
        assert await page.post(MUTE) == (403, "The proxy has named no user in X-User.")
        await page.post(MUTE | {"by": "someone else", "note": "new seal"}, {"X-User": "night shift"})
        assert [(each["by"], each["note"]) for each in (await page.get("latest", key="a"))["actions"]] == [
            ("night shift", "new seal")
        ]


@pytest.mark.parametrize(
    "action",
    [
        {"action": "reset"},
        MUTE | {"by": " "},
        MUTE | {"duration_ms": 0},
        MUTE | {"duration_ms": 10**15},
        MUTE | {"keys": []},
        MUTE | {"note": "x" * 2000},
    ],
)
async def test_what_is_no_action_is_refused(page, action):
    assert (await page.post(action))[0] == 400


async def test_an_incident_is_acknowledged_labelled_and_accepted(page):
    (opening,) = page.feed(pumps(1000, vib=range(900, 1000)))
    for action in ({"action": "acknowledge"}, {"action": "label", "name": "worn bearing"}):
        await page.post(action | {"incident": opening.incident})
    shown = await page.get("incident", id=opening.incident)
    assert (shown["acknowledged_by"], shown["label"], shown["end_ms"]) == ("tester", "worn bearing", None)
    await page.post({"action": "unlabel", "name": opening.incident, "incident": opening.incident})
    _, told = await page.post({"action": "accept", "keys": ["a", "b", "c"]})
    assert [each["outcome"] for each in told["outcomes"]] == ["applied", "refused", "refused"]
    shown = await page.get("incident", id=opening.incident)
    assert (shown["label"], shown["resolution"], len(shown["actions"])) == (None, "accepted", 3)


@pytest.mark.parametrize("map_per", ["topic", "key"])
async def test_a_cluster_is_named_by_its_map(map_per):
    async with local_page(map_per=map_per) as page:
        page.feed(pumps(600))
        machine = await page.get("machine", key="b")
        await page.post({"action": "name", "map": machine["map"], "cluster": machine["mode"]["id"], "name": "running"})
        assert (await page.get("machine", key="b"))["mode"]["name"] == "running"
        assert [each["name"] for each in (await page.get("clusters", key="b"))["clusters"]] == ["running"]


@pytest.mark.parametrize("stops", [False, True])
async def test_a_planned_mute_covers_its_own_time_alone(page, stops):
    def minute(each):
        return (each.ts - START_MS) // MINUTE_MS

    readings = pumps(2200, "abc", MINUTE_MS, vib=[*range(1000, 1020), *range(1500, 1560), *range(2000, 2020)])
    readings = [each for each in readings if not (stops and each.key == "a" and 1500 <= minute(each) < 1560)]
    page.feed(readings[:2400])
    await page.post(MUTE | {"start_ms": START_MS + 1495 * MINUTE_MS, "duration_ms": 70 * MINUTE_MS})
    openings = [each for each in page.feed(readings[2400:]) if each.event == "opened"]
    assert [(each.key, minute(each) // 100) for each in openings] == [("a", 10), ("a", 20)]


async def test_a_planned_mute_leaves_a_present_one_and_one_in_the_past_is_refused(page):
    page.feed(pumps(100))
    for start_ms in (None, START_MS + 5 * HOUR_MS):
        await page.post(MUTE | {"start_ms": start_ms})
    assert [each.get("from_ms") for each in (await page.get("latest", key="a"))["mutes"]] == [
        None,
        START_MS + 5 * HOUR_MS,
    ]
    _, told = await page.post(MUTE | {"start_ms": START_MS - 2 * HOUR_MS})
    assert "over already" in told["outcomes"][0]["message"]
