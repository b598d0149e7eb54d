//! A real server that daemonises, changes its user and gives each connection a session of its own.

use crate::shell::Shell;

skewlab_suite::cases![
    postgresql_runs_on_two_hosts_and_is_paused_killed_and_restarted
        needs [Root, Succeeds("ls /usr/lib/postgresql/*/bin/pg_ctl"), Succeeds("test -d /run/postgresql")],
];

const SERVER: &str = r#"PATH=$(ls -d /usr/lib/postgresql/*/bin | tail -n 1):$PATH
export PGDATA=$SKEWLAB_SCRATCH/data
if [ ! -d "$PGDATA" ]; then
  initdb --no-sync --auth=trust >/dev/null
  echo "host all all 10.0.0.0/16 trust" >>"$PGDATA/pg_hba.conf"
fi
pg_ctl start --options="-c listen_addresses=* -c log_checkpoints=off"
psql -qc "create table if not exists log as select '$SKEWLAB_HOST' as host, 0 as step"
echo serving"#;

/// Over one connection, it commits a row and reports it, until the server is gone.
const CLIENT: &str = r#"for step in $(seq 2000); do
  echo "insert into log values ('b', $step) returning step;"
  echo "select pg_sleep(0.02) \\g /dev/null"
done | psql -qtA -h a -U postgres -v ON_ERROR_STOP=1"#;

const SCENARIO: &str = r#"
event = [
  { at = "1s", pause = "db@a" }, { at = "2s", resume = "db@a" },
  { at = "3s", kill = "db@a" }, { at = "5s", restart = "db@a" },
]
[[process]]
name = "db"
host = ["a", "b"]
user = "postgres"
background = true
ready = { log = "serving" }
command = ["sh", "-e", "server.sh"]
[[process]]
name = "client"
host = "b"
command = ["sh", "client.sh"]
exit_codes = [2, 3]
samples = [{ metric = "committed", pattern = '^(\d+)$' }]
[[process]]
name = "local"
host = ["a", "b"]
command = ["psql", "-tA", "-h", "/run/postgresql", "-U", "postgres", "-c", "select host from log where step = 0"]
[[process]]
name = "census"
host = "b"
at = "3500ms"
command = ["sh", "-c", "for it in /proc/[0-9]*; do readlink $it/cwd; done | grep -o 'db@.' | sort -u"]
[[process]]
name = "recovered"
host = "b"
at = "5s"
timeout = "30s"
command = ["sh", "-c", "until psql -tA -h a -U postgres -c 'select max(step) from log'; do sleep 0.1; done"]
samples = [{ metric = "kept", pattern = '^(\d+)$' }]"#;

fn postgresql_runs_on_two_hosts_and_is_paused_killed_and_restarted(shell: &Shell) {
    shell.open_to_all();
    shell.write("server.sh", SERVER);
    shell.write("client.sh", CLIENT);
    shell.try_tables(SCENARIO).measured();
    let log = |label: &str| shell.read(&format!("out/logs/trial-1/{label}.log"));
    assert_eq!([log("local@a"), log("local@b")], ["a\n", "b\n"]);

    let at = |event| shell.rows_where("events.csv", "event", event)[0].number("at_ms");
    let commits = shell.samples("committed", "at_ms");
    let between = |from, until| {
        commits
            .iter()
            .filter(|&&it| from < it && it < until)
            .count()
    };
    // One answer may be on its way.
    assert!(between(at("pause"), at("resume")) <= 1, "{commits:?}");
    assert!(between(0.0, at("pause")) > 0 && between(at("resume"), at("kill")) > 0);

    assert_eq!(log("census@b"), "db@b\n");
    assert!(shell.values("kept")[0] >= commits.len() as f64);
}
