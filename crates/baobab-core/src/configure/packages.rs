//! A host's packages: what it would get, and the scripts that go on there without baobab.

use std::time::{Duration, Instant};

use crate::apt::{self, Job, Pending, Script};
use crate::error::{Error, Result, problem};
use crate::event::State;
use crate::process::Captured;
use crate::reporter::Step;
use crate::session::Remote;
use crate::ssh::{Account, Answer, Call, Obstacle, SSH_FAILED};

pub struct Packages<'a> {
    pub remote: Remote<'a>,
    pub host: &'a str,
    pub step: &'a Step<'a>,
}

impl Packages<'_> {
    /// For how long a lock or an absent host is waited for.
    pub fn patience(&self) -> Duration {
        self.remote.session.env.ssh.timeout
    }

    pub fn say(&self, what: impl Into<String>) {
        self.step.host(self.host, State::Working, what);
    }

    async fn call(&self, script: Script) -> Result<Answer> {
        self.remote
            .call(self.host, Call { script: &script.text(), account: Account::Root, shared: true, ..Call::default() })
            .await
    }

    fn absent(&self, obstacle: &Obstacle) -> Error {
        obstacle.problem(&self.remote.session.env.name, self.host).into()
    }

    fn output(&self, ran: Captured, what: &str) -> Result<String> {
        if ran.success() {
            return Ok(ran.stdout);
        }
        let failed = ran.failure(&format!("{what} on {}", self.host));
        Err(match ran.stderr.contains("sudo") {
            true => {
                failed.hint("patching needs root: sudo with no password, or with the one that Ansible has for become")
            }
            false => {
                failed.hint(format!("`baobab ssh {} {}` opens a shell there", self.remote.session.env.name, self.host))
            }
        }
        .into())
    }

    pub async fn run(&self, script: Script, what: &str) -> Result<String> {
        self.say(what);
        self.output(self.call(script).await?.map_err(|obstacle| self.absent(&obstacle))?, what)
    }

    /// None for a host without apt.
    pub async fn pending(&self) -> Result<Option<Pending>> {
        let found = self.remote.call(self.host, Call { script: apt::HAS_APT, shared: true, ..Call::default() }).await?;
        if !found.map_err(|obstacle| self.absent(&obstacle))?.success() {
            return Ok(None);
        }
        // What an earlier baobab began may still be at work.
        self.follow("looking for an upgrade at work").await?;
        Ok(Some(Pending::parse(&self.run(Script::Refresh(self.patience()), "fetching the package lists").await?)))
    }

    pub async fn look(&self) -> Result<Pending> {
        Ok(Pending::parse(&self.run(Script::Look, "asking apt").await?))
    }

    /// Starts a script that is detached, and gives its output once it has succeeded.
    pub async fn see_through(&self, script: Script, what: &str) -> Result<String> {
        self.run(script, what).await?;
        let again = format!("`baobab patch {}` carries on from there", self.remote.session.env.name);
        let (host, printed) = (self.host, self.follow(what).await?);
        match Job::parse(&printed) {
            Job::Ended(0, log) => Ok(log.into()),
            Job::Ended(code, log) => {
                let failed =
                    Captured { code, stdout: String::new(), stderr: log.into() }.failure(&format!("{what} on {host}"));
                Err(failed
                    .at(format!("log: {} on {host}", apt::LOG))
                    .hint(format!("once that is mended, {again}"))
                    .into())
            }
            _ => Err(problem(format!("{what} on {host} was cut")).hint(again).into()),
        }
    }

    /// Until no detached script is running. An upgrade may well take the network down for a moment.
    async fn follow(&self, what: &str) -> Result<String> {
        let (mut heard, mut last) = (Instant::now(), String::new());
        loop {
            match self.call(Script::Follow).await? {
                Ok(ran) if ran.code == SSH_FAILED && heard.elapsed() < self.patience() => {}
                Ok(ran) => {
                    let printed = self.output(ran, what)?;
                    let Job::Running(line) = Job::parse(&printed) else { return Ok(printed) };
                    if !line.is_empty() && line != last {
                        last = line.into();
                        self.say(line);
                    }
                    heard = Instant::now();
                    continue;
                }
                Err(obstacle) if obstacle.is_final() || heard.elapsed() >= self.patience() => {
                    return Err(self.absent(&obstacle));
                }
                Err(obstacle) => self.say(obstacle.to_string()),
            }
            self.remote.session.runner.pause(Duration::from_secs(2)).await?;
        }
    }

    /// Whether the boot that was told to end has. None while the host can't be asked.
    pub async fn has_rebooted(&self) -> Result<Option<bool>> {
        let call = Call { script: apt::HAS_REBOOTED, hurry: Some(Duration::from_secs(10)), ..Call::default() };
        Ok(self.remote.call(self.host, call).await?.ok().filter(|ran| ran.code <= 1).map(|ran| ran.success()))
    }
}
