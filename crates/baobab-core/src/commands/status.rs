//! `status`: what is there, in one table. Hosts are asked side by side, and not for long.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::config::{Lab, PlatformKind};
use crate::configure::health::{self, Health, Reading, Standing};
use crate::desired::{Asking, Desired};
use crate::error::{Result, gather, problem};
use crate::event::Problem;
use crate::fleet::{Fleet, Host};
use crate::machine::backup_report::Ages;
use crate::names::{self, HostName};
use crate::planner::backup_report;
use crate::planner::backups::Holdings;
use crate::platform::Platform;
use crate::reporter::Reporter;
use crate::session::Session;

const PATIENCE: Duration = Duration::from_secs(3);
const PATIENCE_FOR_BACKUPS: Duration = Duration::from_secs(8);
const AT_ONCE: usize = 128;
const SCRIPT: &str =
    r#". /etc/os-release; echo "os=${NAME%% *} $VERSION_ID"; [ ! -e /run/reboot-required ] || echo reboot=yes"#;
const COLUMNS: [&str; 11] =
    ["env", "host", "address", "groups", "power", "ssh", "health", "os", "reboot", "backup", "last_run"];

pub async fn status(lab: &Lab, env: Option<&str>, reporter: &Reporter<'_>) -> Result<()> {
    let (mut rows, mut results) = (Vec::new(), Vec::new());
    for name in super::looking::chosen(lab, env)? {
        let found = async { rows_of(&Session::look(lab.environment(&name)?, reporter)?).await }.await;
        results.push(found.map(|found| rows.extend(found)));
    }
    reporter.table("hosts", &COLUMNS[usize::from(rows.iter().all(|row| row["env"] == rows[0]["env"]))..], rows);
    gather(results).map(drop)
}

/// What the platform says of the hosts.
#[derive(Default)]
struct Seen {
    power: BTreeMap<String, String>,
    /// None if they can't be told.
    backups: Option<Ages>,
}

impl Seen {
    async fn ask(session: &Session<'_>, fleet: &Fleet) -> Result<Self> {
        let (env, reporter) = (&session.env, session.reporter);
        let asked = async {
            let platform = session.platform().await?;
            let (power, backups) = tokio::join!(power(session, &platform, fleet), backups(session, &platform));
            Result::Ok((power?, backups))
        };
        let (power, backups) = match asked.await {
            Ok(answers) => answers,
            Err(error) => {
                let left_out =
                    because("power and backups are left out", error.unless_interrupted()?.problems.remove(0));
                if env.platform.kind == PlatformKind::None {
                    reporter.note(left_out)
                } else {
                    reporter.warn(left_out)
                }
                return Ok(Self::default());
            }
        };
        let (backups, doubt) = match backups {
            Ok(ages) => {
                let gap = ages.gaps.first().filter(|_| ages.newest.values().any(Option::is_none)).cloned();
                (Some(ages), gap)
            }
            Err(error) => (None, Some(error.unless_interrupted()?.problems.remove(0))),
        };
        if let Some(doubt) = doubt.map(|cause| because("not every host's backup is known", cause)) {
            if backup_report::has_settings(env) { reporter.warn(doubt) } else { reporter.note(doubt) }
        }
        Ok(Self { power, backups })
    }

    /// The age of a host's newest backup, and when that was taken.
    fn backup(&self, host: &str) -> (Option<String>, Option<Timestamp>) {
        let Some(ages) = &self.backups else { return (self.power.contains_key(host).then(|| "unknown".into()), None) };
        match ages.newest.get(host) {
            None => (None, None),
            Some(Some(taken)) => (Some(format!("{} ago", names::age(*taken))), Some(*taken)),
            Some(None) => (Some(if ages.gaps.is_empty() { "none" } else { "unknown" }.into()), None),
        }
    }
}

fn because(what: &str, cause: Problem) -> Problem {
    Problem { message: format!("{what}: {}", cause.message), ..cause }
}

async fn power(session: &Session<'_>, platform: &Platform<'_>, fleet: &Fleet) -> Result<BTreeMap<String, String>> {
    let (env, guests) = (&session.env, platform.guests().await?);
    let stranded = platform.stranded(fleet, &guests, platform.outage().await?);
    if stranded.has_hosts() {
        session.reporter.warn(stranded.problem(&env.name));
    }
    let power = |name: &HostName, host: &Host| match platform.guests_of(name, host, &guests)[..] {
        _ if stranded.hosts.contains_key(&**name) => Some("node down"),
        _ if stranded.unsure.contains(&**name) => Some("unknown"),
        [guest] => Some(guest.power.as_str()),
        [_, _, ..] => Some("several"),
        [] => (env.generate && host.managed).then_some("missing"),
    };
    Ok(fleet.iter().filter_map(|(name, host)| Some((name.to_string(), power(name, host)?.to_string()))).collect())
}

/// A storage whose server is away can keep Proxmox from answering for long.
async fn backups(session: &Session<'_>, platform: &Platform<'_>) -> Result<Ages> {
    let asked = async { backup_report::ages(platform, &Holdings::read(session, platform, &[]).await?).await };
    tokio::time::timeout(PATIENCE_FOR_BACKUPS, asked).await.unwrap_or_else(|_| {
        let slow = problem(format!("they were not listed within {} seconds", PATIENCE_FOR_BACKUPS.as_secs()));
        Err(slow.hint(format!("`baobab backup list {}` waits longer", session.env.name)).into())
    })
}

fn check(reading: &Reading) -> Value {
    let (result, detail) = match &reading.standing {
        Standing::Passed => ("ok", None),
        Standing::Failed(why) => ("failed", Some(why)),
        Standing::Unchecked(why) => ("unknown", Some(why)),
    };
    json!({ "group": reading.group, "check": reading.check, "result": result, "detail": detail })
}

async fn rows_of(session: &Session<'_>) -> Result<Vec<Value>> {
    let env = &session.env;
    if env.generate && session.written()?.fleet.is_empty() {
        session.reporter.note(problem(format!("{} has no hosts yet", env.name)));
        return Ok(Vec::new());
    }
    let desired = Desired::as_written(session, Asking::default()).await?;
    let (fleet, ssh) = (desired.machines(env), desired.ssh(session)?);
    let hosts: Vec<_> =
        fleet.iter().filter_map(|(name, host)| Some((name, host, desired.survey.hosts.get(&**name)?))).collect();
    let probes = hosts.iter().map(async |(name, host, surveyed)| {
        match host.managed && (surveyed.connection.is_ssh() || surveyed.connection.kind == "local") {
            true => ssh.probe(name, &surveyed.connection, SCRIPT, PATIENCE).await.map(Some),
            false => Ok(None),
        }
    });
    let asked = async {
        let probes = gather(stream::iter(probes).buffered(AT_ONCE).collect::<Vec<_>>().await)?;
        let absent =
            hosts.iter().zip(&probes).filter_map(|((name, ..), probe)| Some((name.to_string(), probe.clone()?.err()?)));
        let health = Health::new(session, &desired, &ssh).knowing(absent.collect());
        Result::Ok((health.once(&health::subjects(env, &desired)).await?, probes))
    };
    let (asked, seen) = tokio::join!(asked, Seen::ask(session, &fleet));
    ssh.close().await;

    let ((health, probes), seen, journal, mut rows) = (asked?, seen?, session.journal(), Vec::new());
    let unlisted = health.readings().iter().filter(|reading| !fleet.contains_key(reading.host.as_str()));
    unlisted.filter_map(|reading| reading.problem(&env.name)).for_each(|problem| session.reporter.warn(problem));
    for ((name, host, surveyed), probe) in hosts.iter().zip(probes) {
        let printed = probe.as_ref().and_then(|probe| probe.as_ref().ok());
        let fact = |key: &str| printed?.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
        let answers = probe.as_ref().map(|probe| match probe {
            Ok(_) if surveyed.connection.is_ssh() => "ok".into(),
            Ok(_) => "local".into(),
            Err(obstacle) => obstacle.to_string(),
        });
        let last_run = journal.hosts.get(&***name).and_then(|record| record.last_run.as_ref());
        let (backup, backup_taken) = seen.backup(name);
        rows.push(json!({
            "env": *env.name,
            "host": ***name,
            "address": host.ip.map(|ip| ip.to_string()).or(surveyed.connection.host.clone()),
            "groups": surveyed.groups.iter().filter(|group| !names::is_implied_group(group)).collect::<Vec<_>>(),
            "power": seen.power.get(&***name),
            "ssh": answers,
            "health": health.summary(name),
            "checks": health.of(name).iter().map(check).collect::<Vec<_>>(),
            "os": fact("os="),
            "reboot": fact("os=").map(|_| fact("reboot=").is_some()),
            "backup": backup,
            "backup_taken": backup_taken.map(|taken| taken.strftime("%FT%TZ").to_string()),
            "last_run": last_run.map(|last| format!("{} {} ago", if last.good { "ok" } else { "failed" }, names::age(last.at))),
            "last_run_id": last_run.map(|last| &last.run),
        }));
    }
    Ok(rows)
}
