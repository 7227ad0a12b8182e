import pytest

from mcpjax.hardware import _quotas


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/\n", {"cpu.max": "150000 100000\n"}, [2]),
        ("0::/\n", {"cpu.max": "max 100000\n"}, []),
        ("0::/jobs/7\n", {"jobs/cpu.max": "400000 100000", "jobs/7/cpu.max": "max 100000"}, [4]),
        (
            "4:cpu,cpuacct:/docker/1\n3:memory:/docker/1\n",
            {
                "cpu,cpuacct/cpu.cfs_quota_us": "50000\n",
                "cpu,cpuacct/cpu.cfs_period_us": "100000\n",
            },
            [1],
        ),
        ("4:cpu:/\n", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, []),
    ],
)
def test_a_containers_quota_is_read_in_cores(groups, files, expected, tmp_path):
    named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (named | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(_quotas(tmp_path)) == expected


def test_a_system_without_control_groups_has_no_quota(tmp_path):
    assert list(_quotas(tmp_path)) == []
