import pytest

from history.errors import UsageError
from history.kubernetes.selectors import Requirement, parse_selector


def test_every_form_of_kubectl_is_read():
    assert parse_selector("a=1, b==2,c != 3,example.com/d in (x, y),e notin (z),f,!g,h=,i>1,j < 3") == [
        Requirement("a", ["1"], False),
        Requirement("b", ["2"], False),
        Requirement("c", ["3"], True),
        Requirement("example.com/d", ["x", "y"], False),
        Requirement("e", ["z"], True),
        Requirement("f", None, False),
        Requirement("g", None, True),
        Requirement("h", [""], False),
        Requirement("i", None, False, range(2, 2**63)),
        Requirement("j", None, False, range(3)),
    ]


@pytest.mark.parametrize(
    "selector",
    ["=1", "a in x", "!a=1", "!a>1", "a>x", "a>", "a>=1", "a=1 b=2", "a=1,,b", "a='; --", "a" * 3000],
    ids=len,
)
def test_a_typo_is_refused_rather_than_ignored(selector):
    with pytest.raises(UsageError, match="labelSelector: cannot read"):
        parse_selector(selector)
