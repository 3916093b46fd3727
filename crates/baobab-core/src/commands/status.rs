//! `status`: what is there, in one table. Hosts are asked side by side, and not for long.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use crate::config::{Lab, PlatformKind};
use crate::desired::{Asking, Desired};
use crate::error::{Result, gather, problem};
use crate::fleet::Fleet;
use crate::names;
use crate::reporter::Reporter;
use crate::session::Session;
use crate::ssh::Ssh;

const PATIENCE: Duration = Duration::from_secs(3);
const AT_ONCE: usize = 128;
const SCRIPT: &str =
    r#". /etc/os-release; echo "os=${NAME%% *} $VERSION_ID"; [ ! -e /run/reboot-required ] || echo reboot=yes"#;
const COLUMNS: [&str; 9] = ["env", "host", "address", "groups", "power", "ssh", "os", "reboot", "last_run"];

pub async fn status(lab: &Lab, env: Option<&str>, reporter: &Reporter<'_>) -> Result<()> {
    let (mut rows, mut results) = (Vec::new(), Vec::new());
    for name in super::looking::chosen(lab, env)? {
        let found = async { rows_of(&Session::look(lab.environment(&name)?, reporter)?).await }.await;
        results.push(found.map(|found| rows.extend(found)));
    }
    reporter.table("hosts", &COLUMNS[usize::from(rows.iter().all(|row| row["env"] == rows[0]["env"]))..], rows);
    gather(results).map(drop)
}

/// Each host's power, as far as the platform will say.
async fn power(session: &Session<'_>, fleet: &Fleet) -> Result<BTreeMap<String, String>> {
    let env = &session.env;
    let ask = async {
        let platform = session.platform().await?;
        let guests = platform.guests().await?;
        let power = fleet.iter().filter_map(|(name, host)| match platform.guests_of(name, host, &guests)[..] {
            [guest] => Some((name.to_string(), guest.power.clone())),
            [_, _, ..] => Some((name.to_string(), "several".into())),
            [] => (env.generate && host.managed).then(|| (name.to_string(), "missing".into())),
        });
        Result::Ok(power.collect())
    };
    ask.await.or_else(|error| {
        let cause = error.unless_interrupted()?.problems.remove(0);
        let left_out = crate::event::Problem { message: format!("power is left out: {}", cause.message), ..cause };
        if env.platform.kind == PlatformKind::None {
            session.reporter.note(left_out)
        } else {
            session.reporter.warn(left_out)
        }
        Ok(BTreeMap::new())
    })
}

async fn rows_of(session: &Session<'_>) -> Result<Vec<Value>> {
    let env = &session.env;
    if env.generate && session.written()?.fleet.is_empty() {
        session.reporter.note(problem(format!("{} has no hosts yet", env.name)));
        return Ok(Vec::new());
    }
    let desired = Desired::as_written(session, Asking::default()).await?;
    let (fleet, ssh) = (desired.machines(env), Ssh::new(env, &session.runner, desired.ours(env, &session.journal()))?);
    let hosts: Vec<_> =
        fleet.iter().filter_map(|(name, host)| Some((name, host, desired.survey.hosts.get(&**name)?))).collect();
    let probes = hosts.iter().map(async |(name, host, surveyed)| {
        match host.managed && (surveyed.connection.is_ssh() || surveyed.connection.kind == "local") {
            true => ssh.probe(name, &surveyed.connection, SCRIPT, PATIENCE).await.map(Some),
            false => Ok(None),
        }
    });
    let (probes, power) =
        tokio::join!(stream::iter(probes).buffered(AT_ONCE).collect::<Vec<_>>(), power(session, &fleet));
    ssh.close().await;

    let (power, journal, mut rows) = (power?, session.journal(), Vec::new());
    for ((name, host, surveyed), probe) in hosts.iter().zip(gather(probes)?) {
        let printed = probe.as_ref().and_then(|probe| probe.as_ref().ok());
        let fact = |key: &str| printed?.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
        let answers = probe.as_ref().map(|probe| match probe {
            Ok(_) if surveyed.connection.is_ssh() => "ok".into(),
            Ok(_) => "local".into(),
            Err(obstacle) => obstacle.to_string(),
        });
        let last_run = journal.hosts.get(&***name).and_then(|record| record.last_run.as_ref());
        rows.push(json!({
            "env": *env.name,
            "host": ***name,
            "address": host.ip.map(|ip| ip.to_string()).or(surveyed.connection.host.clone()),
            "groups": surveyed.groups.iter().filter(|group| !names::is_implied_group(group)).collect::<Vec<_>>(),
            "power": power.get(&***name),
            "ssh": answers,
            "os": fact("os="),
            "reboot": fact("os=").map(|_| fact("reboot=").is_some()),
            "last_run": last_run.map(|last| format!("{} {} ago", if last.good { "ok" } else { "failed" }, names::age(last.at))),
            "last_run_id": last_run.map(|last| &last.run),
        }));
    }
    Ok(rows)
}
