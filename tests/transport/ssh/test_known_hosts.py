import base64

from hypothesis import given
from hypothesis import strategies as st

from gpuctl.transport.ssh.known_hosts import KnownHostsFile

KEY = b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + bytes(32)
KEY_TEXT = b"ssh-ed25519 " + base64.b64encode(KEY)
PIECES = [
    b"|1|",
    b"|",
    b"@",
    b"@revoked ",
    b"*",
    b"!",
    b"[",
    b",",
    b" ",
    b"#",
    b"\xff",
    b"\0",
    b"\n",
    KEY_TEXT,
]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map(b"".join))
def test_a_bad_line_never_hides_the_next(tmp_path_factory, junk):
    path = tmp_path_factory.getbasetemp() / "known_hosts"
    path.write_bytes(junk + b"\ngpu1 " + KEY_TEXT + b"\n")
    assert ("", KEY, path) in KnownHostsFile(path).entries("gpu1")


def test_a_file_that_is_missing_or_a_folder_knows_no_host(tmp_path):
    assert KnownHostsFile(tmp_path).entries("gpu1") == KnownHostsFile(tmp_path / "no").entries("gpu1") == []
