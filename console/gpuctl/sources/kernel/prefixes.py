"""What /dev/kmsg, dmesg, the journal and syslog put in front of a message."""

import re

_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
_TIME = rf"""(?:
      \d{{4}}-\d\d-\d\dT{_CLOCK}(?:Z|[+-]\d\d:?\d\d)?      # ISO 8601
    | \w{{3}}\ \d{{4}}-\d\d-\d\d\ {_CLOCK}\ \S+            # journalctl -o short-full
    | \w{{3}}\ +\d\d?\ {_CLOCK}                            # syslog
    | \d+\.\d+                                             # journalctl -o short-unix
    | \[[\w\ :.+<>]{{1,40}}[\d>]\]                         # dmesg: uptime, -T, -H or -d
)"""
_KMSG = re.compile(r"\d+,\d+,\d+,[^;]{0,80};")
_ESCAPE = re.compile(r"\\x([0-9a-f]{2})")
_PREFIX = re.compile(
    rf"""
    (?:<\d+>)?                                             # dmesg -r
    (?:(?:kern|user)\ *:[a-z]+\ *:\ )?                     # dmesg -x
    (?:{_TIME}\ *
       (?:[\w.-]+\ kernel:\ *(?:\[[\d\ .]+\]\ *)?          # Only the kernel speaks for the driver,
        | [\w.-]+\ (?=gpuctl:\ ))?                         # but the journal files a marker under gpuctl.
       (?:\[\ *[TC]\d+\]\ *)?                              # CONFIG_PRINTK_CALLER
    )?
    """,
    re.VERBOSE,
)


def bare_message(text: str) -> str:
    """The message without its prefix, on one line, with single spaces."""
    text = text.lstrip("\ufeff").strip()
    if header := _KMSG.match(text):
        # Further lines of a record are its properties; the message's own newlines are escaped.
        record = text[header.end() :].partition("\n")[0]
        text = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), record)
    else:
        text = _PREFIX.sub("", text, count=1)
    return " ".join(text.split())
