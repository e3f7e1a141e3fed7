import pytest

from plugins.module_utils.errors import InvalidArguments
from plugins.module_utils.kube import selectors

LABELLED = {"metadata": {"labels": {"app": "web", "x.io/size": "3", "blank": ""}}}


@pytest.mark.parametrize(
    "selector",
    [
        "app",
        "!other",
        "app=web",
        "app == web",
        "app!=db",
        "other!=x",
        "app in (db, web),blank=",
        "other notin (a)",
        "x.io/size>2",
    ],
)
def test_matching(selector):
    assert selectors.matches(selector, LABELLED)


@pytest.mark.parametrize(
    "selector", ["other", "!app", "app=", "other=", "app notin (web)", "app=web,other", "app>1", "x.io/size<3"]
)
def test_not_matching(selector):
    assert not selectors.matches(selector, LABELLED)


@pytest.mark.parametrize("selector", ["", " ", ",", "a b", "a=b,", "=b", "a in b", "a=b&watch=1", "{'app': 'web'}"])
def test_malformed(selector):
    with pytest.raises(InvalidArguments):
        selectors.for_labels([selector])


def test_a_workloads_selector_keeps_its_expressions():
    expressions = [{"key": "b", "operator": "NotIn", "values": ["1", "2"]}, {"key": "c", "operator": "DoesNotExist"}]
    workload = {"spec": {"selector": {"matchLabels": {"a": "1"}, "matchExpressions": expressions}}}
    assert selectors.of_workload(workload) == "a=1,b notin (1,2),!c"


def test_a_name_stays_one_value_in_a_field_selector():
    assert selectors.field_is("metadata.name", "a,b=c") == r"metadata.name=a\,b\=c"
