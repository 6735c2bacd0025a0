"""slurmdbd on a throwaway MariaDB. Only through it can Slurm make ordinary users administrators."""

from pathlib import Path

from tests.lab import layout
from tests.lab.sandbox import program
from tests.lab.waiting import listening

CONFIG = """\
DbdHost={site.controller_host}
DbdAddr={site.controller_address}
DbdPort={site.dbd_port}
CommunicationParameters=NoInAddrAny
SlurmUser={site.slurm_user.name}
AuthType=auth/munge
AuthInfo=socket={site.munge_socket}
AuthAltTypes=auth/jwt
AuthAltParameters=jwt_key={site.jwt_key}
PidFile={site.folder}/run/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=localhost
StorageUser=slurm
"""
MARIADB_OPTIONS = (
    "--skip-networking",
    "--skip-grant-tables",
    "--innodb-buffer-pool-size=32M",
    "--innodb-log-file-size=8M",
    "--innodb-file-per-table=0",
    "--innodb-flush-log-at-trx-commit=0",
    "--innodb-doublewrite=0",
    "--debug-no-sync",
)


def first_statements():
    """Without the system tables slurmdbd silently lacks its stored procedures, and may crash.

    Left to create its own database, it reuses a failed connection, which MariaDB 11.8 cannot bear.
    """
    system_tables = next(Path("/usr/share").glob("m*/m*_system_tables.sql")).read_text()
    return f"CREATE DATABASE slurm_acct_db;\nCREATE DATABASE mysql;\nUSE mysql;\n{system_tables}"


def start_accounting(sandbox, site):
    user = site.slurm_user
    data = sandbox.make_folder("slurm/db", user)
    socket = data / "socket"
    options = ["--no-defaults", f"--datadir={data}", f"--socket={socket}", *MARIADB_OPTIONS]
    server = program("mariadbd")
    options.append(f"--init-file={user.write(data / 'init.sql', first_statements())}")
    database = sandbox.daemon("mariadbd", [server, *options], user=user)
    database.start()
    database.wait_until(lambda: "ready for connections" in database.log.read_text())

    user.write(site.conf.with_name("slurmdbd.conf"), CONFIG.format(site=site), 0o600)
    env = {**site.identity(layout.CONTROLLER), "MYSQL_UNIX_PORT": socket}
    dbd = sandbox.daemon("slurmdbd", [program("slurmdbd"), "-D"], user=user, host=layout.CONTROLLER, env=env)
    dbd.start()
    dbd.wait_until(lambda: listening(site.controller_address, site.dbd_port))

    changes = ["add cluster lab", "add account ops,research"]
    changes.append(f"add user {_names(sandbox, layout.ENGINEERS)} account=ops adminlevel=administrator")
    if sandbox.isolated:
        changes.append(f"add user {_names(sandbox, layout.OWNERS)} account=research")
    for change in changes:
        sandbox.root.check("sacctmgr", "-i", *change.split(), env=env)


def _names(sandbox, roles):
    return ",".join({sandbox.users[role].name for role in roles})
