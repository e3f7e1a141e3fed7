"""Values in Helm's errors and notes."""

import base64
from urllib.parse import quote_plus

import pytest

from tests.integration.support.helm import template, with_objects, write_chart
from tests.integration.support.objects import config_map, secret
from tests.integration.support.playbook import task

pytestmark = pytest.mark.helm
SERVICE = """
apiVersion: v1
kind: Service
metadata: {name: {{ .Values.name }}}
spec: {type: {{ .Values.type }}, ports: [{port: 80}]}
"""
NOTES = """
Open https://{{ .Values.host }} and log in with {{ .Values.phrase }} and {{ .Values.pin }}.
Encoded: {{ b64enc .Values.phrase }} {{ urlquery .Values.phrase }} {{ toJson .Values.phrase }}
Authorization: Basic {{ printf "me:%s" .Values.phrase | b64enc }}
Also {{ .Values.db.password }} at https://example.com/join/{{ b64enc .Values.db.password }}
"""


def test_an_error_names_the_object_and_the_wrong_word(run, kubectl, release, tmp_path):
    """The Secret has a part of the Service's name as a value."""
    options = {"chart_ref": str(with_objects(tmp_path / "app", SERVICE, secret(user="front"))), "fails": True}
    wrong = {"name": "frontend", "type": "Loadbalancer"}
    kubectl("create", "service", "clusterip", "occupied", "--tcp=80")
    planned, real, _removed, taken = run(
        release(**options, values=wrong, check_mode=True),
        release(**options, values=wrong),
        release(state="absent"),
        release(**options, values={"name": "occupied", "type": "ClusterIP"}),
    )
    assert all("frontend" in result["msg"] and '"Loadbalancer"' in result["msg"] for result in (planned, real))
    assert ('"occupied"' in taken["msg"], "***" in taken["msg"]) == (True, False)


def test_a_value_that_only_an_error_shows_is_hidden_and_its_key_is_named(run, release, tmp_path):
    options = {"chart_ref": str(with_objects(tmp_path / "app", '{{ fail (print "bad " .Values.db.mode) }}'))}
    hidden, shown = run(
        *(
            release(**options, values={"db": {"mode": "planted"}}, show_secrets=show, fails=True)
            for show in (False, True)
        )
    )
    assert ("planted" in str(hidden), "the value of db.mode is hidden" in hidden["msg"]) == (False, True)
    assert "bad planted" in shown["msg"]


def test_notes_show_no_spelling_of_a_secret(run, kubectl, release, tmp_path):
    values = {
        "host": "shop.example.com",
        "phrase": "planted p@ss/<word>",
        "pin": 73914,
        "db": {"password": "planted-db"},
    }
    objects = template(config_map(host="{{ .Values.host }}", careless="{{ .Values.db.password }}"))
    chart = write_chart(tmp_path / "app", templates={"all.yaml": objects, "NOTES.txt": NOTES})
    installed, read = results = run(
        release(chart_ref=str(chart), values=values),
        task("helm_info", name="store", namespace=kubectl.namespace),
        flags=["--diff"],
    )
    for notes in (installed["stdout"], read["status"]["notes"]):
        assert "Open https://shop.example.com and log in with ******** and ********." in notes
        assert notes.count("********") == 8
    encoded = [
        base64.b64encode(text.encode()).decode() for text in (values["phrase"], f"me:{values['phrase']}", "planted-db")
    ]
    assert [
        text for text in ("planted", "73914", quote_plus(values["phrase"]), *encoded) if text in results.output
    ] == []
