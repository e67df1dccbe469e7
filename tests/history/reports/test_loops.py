from hypothesis import given
from hypothesis import strategies as st

from history.reports.loops import loops


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7)), max_size=14))
def test_a_loop_is_all_that_reach_one_another(edges):
    reach = set(edges)
    for via in range(8):
        reach |= {(a, b) for a in range(8) for b in range(8) if (a, via) in reach and (via, b) in reach}
    rings = {frozenset(b for b in range(8) if {(a, b), (b, a)} <= reach) for a in range(8)}
    assert sorted(map(sorted, loops(edges))) == sorted(sorted(ring) for ring in rings if len(ring) > 1)


def test_a_very_long_loop_does_not_overflow_the_stack():
    assert loops((n, (n + 1) % 5000) for n in range(5000)) == [set(range(5000))]
