from history.lifecycle.changes import differences


def test_differences_follow_names_and_notice_a_new_order():
    before = {"flavors": [{"name": "a", "n": 1}, {"name": "b"}], "gone": 1}
    after = {"flavors": [{"name": "b"}, {"name": "a", "n": 2}, {"name": "c"}], "x.y/z": 1}
    assert [(each.path, each.before, each.after) for each in differences(before, after)] == [
        ("flavors[a].n", 1, 2),
        ("flavors[c]", None, {"name": "c"}),
        ("flavors", ["a", "b"], ["b", "a", "c"]),
        ("gone", 1, None),
        ("[x.y/z]", None, 1),
    ]
