import pytest

from pydm3d.core.errors import InputError
from pydm3d.io.parameters import read_parameters
from pydm3d.mesh.forces import Parameters

AS_JAVA_WRITES = (
    "gamma\t0x1.f4p8\npressure\t0x0.0p0\nimage-weight\t-0x1.999999999999ap-4\nalpha\t0x1.0p0\n"
    "steric-weight\t0x1.0p1\ndivisions\t2\nbeta\t0x1.999999999999ap-3\n"
)


def read(tmp_path, content):
    path = tmp_path / "values.txt"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_parameters(path)


@pytest.mark.parametrize(
    "content",
    [
        AS_JAVA_WRITES,
        "\ufeff" + AS_JAVA_WRITES.replace("\n", " \r\n\r\n").replace("\t", "   ").upper(),
        '# nuclei\ngamma = 500\nImage weight: −.1 # paper\nsteric_weight,2,\n"beta"\t"2e-1"',
    ],
)
def test_saved_and_typed_files_agree(tmp_path, caplog, content):
    assert read(tmp_path, content) == Parameters(gamma=500, weight=-0.1, steric=2, beta=0.2)
    assert not caplog.text


def test_unknown_lines_are_named(tmp_path, caplog):
    assert read(tmp_path, "gamma\t5\nalhpa\t3\n") == Parameters(gamma=5)
    assert "2 ('alhpa" in caplog.text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("alpha\t1\ngamma\t1,000", "line 2: gamma is '1,000'"),
        ("beta\t,5", "line 1"),
        ("beta\t", "line 1"),
        ("beta\t0x1p99999", "not a number"),
        ("beta\t1\nbeta\t2", "set twice"),
        ("gamma\t0x0.0p0", "gamma is the drag"),
        ("", "none of"),
        (AS_JAVA_WRITES.encode("utf-16"), "UTF-8"),
        (bytes(200_000), "too large"),
    ],
    ids=range(9),
)
def test_bad_files_name_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=rf"values\.txt.*{cause}"):
        read(tmp_path, content)
