import pytest
from ansible.errors import AnsibleFilterError
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from plugins.filter.plan import plan
from plugins.module_utils.manifests.compare import json_equal
from plugins.module_utils.manifests.field_lines import field_lines
from plugins.module_utils.plan import TaskPlan
from plugins.module_utils.text import CHANGED_VALUE, HIDDEN_VALUE
from tests.unit.strategies import JSON_OBJECTS

WEB, SECRET = "Deployment shop/web", "Secret shop/db"
COMMAND = {"is_command": True}
A, B = {"name": "A", "value": "1"}, {"name": "B", "value": "2"}


def result(*entries, unchanged=(), cluster="prod", address="https://prod", ca="1", check_mode=True, **keys):
    """Each entry is an action, a name, and perhaps its other keys."""
    own = TaskPlan()
    target = own.cluster(cluster, address, ca)
    for action, name, *rest in entries:
        target.add(action, name, **(rest[0] if rest else {}))
    for name in unchanged:
        target.add_unchanged(name)
    return {"changed": bool(entries), "plan": own.result(check_mode), **keys}


def failure(msg, reason="Invalid", no_log=False):
    return TaskPlan().result(True, no_log, {"failed": True, "reason": reason, "msg": msg})


def counts(*results):
    return {name: count for name, count in plan(list(results))["counts"].items() if count}


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        ({"image": "shop:1"}, {"image": "shop:2"}, ["image: shop:1 → shop:2"]),
        ({"port": 80}, {"port": "80"}, ['port: 80 → "80"']),
        ({"a": "x"}, {"a": "x "}, ['a: x → "x "']),
        ({"a": ""}, {}, ['a: "" → (none)']),
        ({}, {"a": "(none)"}, ['a: (none) → "(none)"']),
        ({}, {"emptyDir": {}}, ["emptyDir: (none) → {}"]),
        ({"a": {"x": 1}}, {"a": [{"x": 1}]}, ["a.x: 1 → (none)", "a[0].x: (none) → 1"]),
        ({"env": [A]}, {"env": [B, A]}, ["env[B].value: (none) → 2"]),
        ({"env": [A, B]}, {"env": [B, A]}, ['the order of env: ["A", "B"] → ["B", "A"]']),
        ({}, {"secrets": [{"name": "pull"}]}, ["secrets[pull]: (none) → {}"]),
        ({"rules": [{"verbs": ["get"]}]}, {"rules": [{"verbs": ["*"]}]}, ['rules[0].verbs: ["get"] → ["*"]']),
        ({"a": [{"k": 1}]}, {"a": [{"k": 0}, {"k": 1}]}, ['a: [{"k": 1}] → [{"k": 0}, {"k": 1}]']),
        ({"a.b": "1\n2\n"}, {"a.b": "1\n3\n"}, ["[a.b]: changed", "  @@ -1,2 +1,2 @@", "   1", "  -2", "  +3"]),
        ({"key": HIDDEN_VALUE}, {"key": CHANGED_VALUE}, ["key: changed (hidden)"]),
        ({}, {"key": HIDDEN_VALUE}, ["key: added (hidden)"]),
        ({"env": [{"name": "DB_PASSWORD", "value": "a"}]}, {"env": []}, ["env[DB_PASSWORD].value: removed (hidden)"]),
        ({"a": [{"pw": 1}]}, {"a": [{}, {}]}, ['a: [{"pw": "********"}] → [{}, {}]']),
        ({"apiKey": "a"}, {"apiKey": "b"}, ["apiKey: changed (hidden)"]),
        ({"secretName": "a"}, {"secretName": "b"}, ["secretName: a → b"]),
        ({"mountToken": True}, {"mountToken": False}, ["mountToken: true → false"]),
        ({"a": "x\npassword = 1 2\n"}, {"a": "x\npassword = 3 4\n"}, ["a: changed (hidden)"]),
        (
            {"args": ["-v", "--token=a"]},
            {"args": ["--token=b"]},
            ['args: ["-v", "--token=********"] → ["--token=********"]', "  and a hidden value"],
        ),
    ],
)
def test_the_line_of_a_field(old, new, lines):
    assert field_lines(old, new, with_values=True) == lines


@pytest.mark.parametrize(
    "text",
    [
        '{"token":"a planted","level":#}',
        "cd x; PWD=planted run --api-key planted #",
        "level = #\ndb.password = a planted\n",
        "level: #\npassword: |\n  planted\n  planted\n",
        "SECRET_KEY_BASE='a planted' #",
        "Authorization: Bearer planted #",
        "-----BEGIN RSA PRIVATE KEY-----\nplanted\n-----END RSA PRIVATE KEY-----\n#",
    ],
)
def test_a_secret_in_a_text_is_hidden_and_the_rest_shows(text):
    old, new = ({"a": text.replace("#", number)} for number in ("111", "222"))
    shown = "\n".join(field_lines(old, new, with_values=True))
    assert ("planted" in shown, "111" in shown, "222" in shown) == (False, True, True)


def test_a_secret_in_a_list_is_hidden():
    twice = [{"name": "A"}, {"name": "A"}]
    old, new = (
        {"args": ["--password", value], "env": [*twice, {"name": "DB_PASSWORD_PROD", "value": value}]} for value in "ab"
    )
    assert field_lines(old, new, with_values=True) == [
        *("args: changed (hidden)", "env[2: DB_PASSWORD_PROD].value: changed (hidden)")
    ]


def test_without_diff_mode_only_images_and_replicas_have_values():
    old, new = ({"spec": {"replicas": n, "image": f"i:{n}", "pin": n}, "data": {"image": f"x{n}"}} for n in (1, 2))
    assert field_lines(old, new, with_values=False) == [
        *("spec.replicas: 1 → 2", "spec.image: i:1 → i:2", "spec.pin: changed", "data.image: changed")
    ]


@given(JSON_OBJECTS, JSON_OBJECTS)
def test_a_difference_always_has_a_line(first, second):
    assert bool(field_lines({"spec": first}, {"spec": second}, with_values=True)) != json_equal(first, second)


def test_the_report_opens_with_the_cluster_and_the_counts_and_has_the_worst_first():
    entries = [(action, f"Job shop/{action}") for action in ("keep", "create", "run", "restart", "recreate", "delete")]
    report = plan(result(*entries, ("update", WEB, {"fields": ["image: a → b"]}), unchanged=["Service shop/web"]))
    assert list(filter(None, report["text"].splitlines())) == [
        "Plan for cluster prod at https://prod",
        "1 to delete, 1 to recreate, 1 to restart, 1 to update, 1 to run, 1 to create, 1 unchanged.",
        *("To delete:", "- Job shop/delete", "To recreate:", "-+ Job shop/recreate"),
        *("To restart:", "! Job shop/restart", "To update:", f"~ {WEB}", "    image: a → b"),
        *("To run:", "> Job shop/run", "To create:", "+ Job shop/create", "Kept:", "= Job shop/keep"),
    ]
    assert report["counts"] == {"create": 2, "update": 2, "delete": 2, "restart": 1, "unchanged": 1, "not_checked": 0}


def test_what_was_done_is_told_from_what_was_only_checked():
    done, checked = result(("create", WEB), check_mode=False), result(("delete", SECRET))
    assert plan(done)["text"].startswith("Changes made in cluster prod at https://prod\n1 created, 0 unchanged.")
    assert "\n1 to delete, 1 created, 0 unchanged." in plan([done, checked])["text"]


def test_a_change_replaces_its_own_prediction():
    report = plan([result(("create", WEB)), result(("create", WEB), check_mode=False)])
    assert (report["counts"]["create"], report["text"][:12]) == (1, "Changes made")


def test_an_object_counts_once_in_each_cluster_and_a_command_each_time():
    own = result(("create", WEB), ("run", "a command", COMMAND), unchanged=[SECRET])
    assert counts(own, own) == {"create": 1, "update": 2, "unchanged": 1}
    assert counts(result(("delete", "route ha", {"id": "1"}), ("delete", "route ha", {"id": "2"}))) == {"delete": 2}
    assert counts(*[result(("delete", "Secret shop/$REDACTED$"))] * 3) == {"delete": 3}
    for other, name in (
        ({"cluster": "staging"}, "cluster staging"),
        ({"address": "https://other"}, "cluster prod at https://other"),
        ({"ca": "2"}, "cluster prod at https://prod, CA 2"),
    ):
        report = plan([own, result(("create", WEB), unchanged=[SECRET], **other)])
        assert (report["counts"]["create"], report["counts"]["unchanged"]) == (2, 2)
        assert f"+ {WEB} ({name})" in report["text"]


def test_the_only_cluster_is_not_named_on_each_line():
    own = TaskPlan()
    own.target("NetBird").add("create", "group team")
    text = plan([result(("create", WEB)), {"changed": True, "plan": own.result(True)}])["text"]
    assert text.endswith(f"+ {WEB}\n+ group team (NetBird)\n")


def test_an_object_that_changes_back_and_forth_ends_on_its_last_value():
    steps = [result(("update", WEB, {"fields": [line]})) for line in ("a → b", "a → b", "b → a", "a → b")]
    assert plan(steps)["text"].endswith(f"{WEB}\n    a → b\n    b → a\n    a → b\n")


def test_changed_when_takes_out_a_command_but_not_an_object():
    assert counts(result(("delete", "DELETE /path", COMMAND), ("delete", WEB), changed=False)) == {"delete": 1}


def test_a_deleted_secret_names_the_workloads_that_need_it():
    assert f"new pods may not start: {WEB}." in plan(result(("delete", SECRET, {"mounting": [WEB]})))["text"]


def test_a_failure_shows_no_token_of_a_url_and_no_log():
    message = "Cannot read https://planted@example.com/a.yml?sig=planted now.\nplanted"
    assert failure(message)["failure"] == "Cannot read https://********@example.com/a.yml?******** now."
    assert failure("Gave up.\nPod a: Pending.\nplanted", "Timeout")["failure"] == "Gave up. Pod a: Pending."


def test_only_a_restart_in_the_same_or_a_later_task_settles_an_old_value():
    rotation, restart = ("update", SECRET, {"stale": [WEB]}), ("restart", WEB, {"new_pods": True})
    elsewhere = result(restart, address="https://other")
    runs = [[result(restart), result(rotation)], [result(rotation), elsewhere]]
    runs += [[result(rotation), result(restart)], [result(restart, rotation)]]
    assert [f"old value: {WEB}." in plan(run)["text"] for run in runs] == [True, True, False, False]


def test_a_missing_namespace_is_pointed_out_unless_an_earlier_task_creates_it():
    app, created = result(("create", WEB, {"needs": "Namespace shop"})), result(("create", "Namespace shop"))
    runs = [[app], [app, created], [result(("delete", "Namespace shop")), app], [created, app]]
    assert ["? Namespace shop" in plan(run)["text"] for run in runs] == [True, True, True, False]


def test_a_later_task_that_would_undo_a_change_is_pointed_out():
    stop, start = result(("update", WEB)), result(unchanged=[WEB])
    assert ["may undo" in plan(run)["text"] for run in ([stop, start], [start, stop])] == [True, False]
    assert counts(stop, start) == {"update": 1}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"changed": False, "skipped": True, "false_condition": False}, {"not_checked": 1}),
        ({"changed": False, "failed": True, "msg": "planted"}, {"not_checked": 1}),
        ({"changed": False, "unreachable": True, "msg": "planted"}, {"not_checked": 1}),
        ({"changed": False, "plan": failure("planted", no_log=True)}, {"not_checked": 1}),
        (
            {"changed": False, "failed": False, "plan": failure("No\nplanted")},
            {"not_checked": 1},
        ),
        (result(("create", WEB), unchanged=[SECRET], failed=True), {"create": 1, "not_checked": 1}),
        ({"changed": False, "skipped": True, "results": []}, {}),
        ({"changed": False, "resources": ["planted"]}, {}),
        ({"changed": True, "results": ["planted"], "plan": "planted"}, {"update": 1}),
        ({"changed": True, "plan": {"targets": [{"of": "terraform"}]}}, {"update": 1}),
        (result(("create", WEB), results=[{"changed": True}]), {"create": 1}),
    ],
)
def test_what_a_result_without_details_counts_as(given, expected):
    loop = {"changed": True, "results": [{**given, "ansible_loop_var": "item", "item": "planted"}]}
    assert (counts(given), "planted" in str(plan([given, loop]))) == (expected, False)
    assert counts(loop) == expected or given.get("results") == []


@pytest.mark.parametrize("wrong", ["apps", ["apps"], None, {"apps": result()}, [result(), 3]])
def test_the_filter_refuses_what_is_no_result(wrong):
    with pytest.raises(AnsibleFilterError, match="takes registered results"):
        plan(wrong)


@given(st.lists(st.sampled_from([*"`~\n\r\x1b\u202e\ud800 #*<>@[]()|", "```", "<b>", "https://a.b"])).map("".join))
def test_users_text_stays_code(text):
    report = plan(result(("update", text, {"fields": [text], "notes": [text]}), cluster=text, address=text))
    blocks = MarkdownIt("commonmark").parse(report["markdown"])
    assert [block.type for block in blocks if block.nesting == 0] == ["inline", "inline", "inline", "fence"]
    assert [(part.type, part.content) for part in blocks[1].children[:-1]] == [("text", "Plan for ")]
    assert (blocks[1].children[-1].type, len(blocks[-1].content.splitlines())) == ("code_inline", 3)
    assert report["text"].replace("\n", "").isprintable()


@pytest.mark.parametrize("deletions", [3, 5000])
def test_a_large_plan_is_cut_and_keeps_what_matters(deletions):
    fields = {"fields": [f"data.key{line}: {'é' * 50} → new" for line in range(20)]}
    entries = [("update", f"ConfigMap shop/old-{number}", fields) for number in range(3000)]
    entries += [("create", f"ConfigMap shop/new-{number}") for number in range(3000)]
    entries += [("delete", f"Secret shop/gone-{number}") for number in range(deletions)]
    entries += [("not_checked", "Widget shop/one", {"notes": [f"Note {number}. " * 9 for number in range(1000)]})]
    report = plan(result(*entries, ("keep", "Namespace shop")))
    markdown = report["markdown"]
    assert 50_000 < len(markdown.encode()) <= 60_000
    for words in ("is cut", "3000 to create", "more, not shown", "gone-2\n", "Widget shop/one", "Namespace shop"):
        assert words in markdown
    assert [block.type for block in MarkdownIt("commonmark").parse(markdown)].count("fence") == 5
    assert "new-2999" in report["text"]
    assert "is cut" not in plan(result(*entries[:5]))["markdown"]


def test_the_longest_names_and_lines_still_fit():
    actions = ("delete", "recreate", "restart", "update", "run", "create", "keep", "not_checked", "note")
    long = "\U0001f600" * 5000
    entries = [(action, long, {"fields": [long] * 5, "notes": [long]}) for action in actions]
    results = [result(*entries, cluster=long, address=str(number), check_mode=number < 15) for number in range(30)]
    markdown = plan(results)["markdown"]
    assert len(markdown.encode()) <= 60_000
