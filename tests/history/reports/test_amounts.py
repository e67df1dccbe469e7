from history.reports.wording.amounts import format_hours, format_share, hours_name


def test_only_nothing_is_shown_as_zero():
    assert format_hours("nvidia.com/gpu", [3600 * 12345, 2, 0, None]) == ["12,345.0", "0.0006", "0", ""]
    assert [format_share(each) for each in (0, 0.001, 0.999, 1)] == ["0%", "<1%", ">99%", "100%"]


def test_two_makes_of_gpu_are_told_apart():
    assert hours_name("nvidia.com/gpu", ["cpu"]) == "GPU-hours"
    assert hours_name("nvidia.com/gpu", ["amd.com/gpu"]) == "nvidia.com/gpu-hours"
