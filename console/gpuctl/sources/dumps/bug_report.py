"""The headings of nvidia-bug-report.log, which joins the outputs of many commands."""

import re

from gpuctl.sources.kernel.trail import DRIVER_LOAD, Trail

KIND = "NVIDIA bug report"
START = "Start of NVIDIA bug report log file"
END = "End of NVIDIA bug report log file"
WORDS = ("NVIDIA bug report log", "uname: ", "_" * 20, "journalctl -b ", "  /var/log/")

_UNAME = re.compile(r"uname: \S+ (\w[\w.-]{0,252}) ", re.ASCII)
_JOURNAL = re.compile(r"journalctl -b -(\d):")
_SYSLOG = re.compile(r"\S*/var/log/[\w.]+:")


class BugReport:
    def __init__(self) -> None:
        self.host = ""
        self._heading = ""

    def is_heading(self, bare: str) -> bool:
        """Whether another output begins after this line."""
        if not self.host and (uname := _UNAME.match(bare)):
            self.host = uname[1]
        elif not (bare.startswith("_" * 20) or _JOURNAL.fullmatch(bare) or _SYSLOG.fullmatch(bare)):
            return False
        self._heading = bare
        return True

    def trail(self) -> Trail:
        if journal := _JOURNAL.fullmatch(self._heading):
            return Trail(over=journal[1] != "0")
        # The script keeps only the driver's lines of these files, so its loading is all that shows a boot.
        return Trail(boot_words=DRIVER_LOAD) if _SYSLOG.fullmatch(self._heading) else Trail()
