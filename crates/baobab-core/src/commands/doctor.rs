//! `doctor`: whether a run would work. Every check that can be made is, whatever the others find.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::config::{Lab, PlatformKind};
use crate::desired::{Asking, Desired, checks};
use crate::error::{Result, problem};
use crate::event::{Problem, Verdict};
use crate::machine::Needs;
use crate::machine::backup_report::Reader;
use crate::names::{self, count};
use crate::plan::Purpose;
use crate::plan::consent::Given;
use crate::planner::{self, Opening, backup_report};
use crate::process::Cmd;
use crate::reporter::Reporter;
use crate::request::Scope;
use crate::session::Session;
use crate::stacks::{Stacks, outage, planning};
use crate::terraform::{Root, State};
use crate::{ansible, scaffold, terraform};

struct Doctor<'a> {
    reporter: &'a Reporter<'a>,
    /// The environment's name, where several are examined.
    prefix: String,
    failed: &'a Cell<usize>,
}

pub async fn doctor(lab: &Lab, env: Option<&str>, reporter: &Reporter<'_>) -> Result<()> {
    let (names, failed) = (super::looking::chosen(lab, env)?, Cell::new(0));
    if let Some((verdict, finding)) = scaffold::upgrade::finding(lab) {
        reporter.finding("lab", verdict, finding);
    }
    for name in &names {
        let prefix = if names.len() > 1 { format!("{name} ") } else { String::new() };
        let doctor = Doctor { reporter, prefix, failed: &failed };
        let session = lab.environment(name).and_then(|env| Session::look(env, reporter));
        if let Some(session) = doctor.passed("settings", session)? {
            doctor.examine(&session).await?;
        }
    }
    match failed.get() {
        0 => Ok(()),
        failed => Err(problem(format!("{} failed", count(failed, "check"))).into()),
    }
}

impl Doctor<'_> {
    fn say(&self, area: &str, verdict: Verdict, problem: Problem) {
        self.failed.set(self.failed.get() + usize::from(verdict == Verdict::Failed));
        self.reporter.finding(&format!("{}{area}", self.prefix), verdict, problem);
    }

    /// Turns a failure into findings.
    fn passed<T>(&self, area: &str, result: Result<T>) -> Result<Option<T>> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(error) => {
                error
                    .unless_interrupted()?
                    .problems
                    .into_iter()
                    .for_each(|problem| self.say(area, Verdict::Failed, problem));
                Ok(None)
            }
        }
    }

    async fn examine(&self, session: &Session<'_>) -> Result<()> {
        let env = &session.env;
        let has_tools = self.tools(session).await?;
        let has_key = self.key(session).await?;
        let secrets = self.passed("secrets", session.secrets.for_terraform(env, &session.runner).await)?;
        if let Some(secrets) = secrets.as_ref().filter(|secrets| !secrets.is_empty()) {
            self.say("secrets", Verdict::Ok, problem(format!("fetched {}", names::list(secrets.keys()))));
        }
        let decrypted = if secrets.is_some() { self.passed("sops", session.decrypt_all().await)? } else { None };
        if let Some(files) = decrypted.as_ref().filter(|files| !files.is_empty()) {
            self.say("sops", Verdict::Ok, problem(format!("decrypted {}", names::list(files))));
        }
        let needs = match has_tools && has_key && decrypted.is_some() {
            true => self.terraform(session).await?,
            false => None,
        };
        if needs.is_none() {
            self.say(
                "terraform",
                Verdict::Skipped,
                problem("no plan could be made, so nodes, storage, templates and VM ids were not checked"),
            );
        }
        if env.platform.kind == PlatformKind::None {
            self.say(
                "platform",
                Verdict::Skipped,
                problem("there is no platform to ask").hint("set platform.kind to proxmox or sandbox"),
            );
        } else if let Some(platform) = self.passed("platform", session.platform().await)? {
            platform
                .check(&needs.unwrap_or_default())
                .await
                .into_iter()
                .for_each(|(verdict, problem)| self.say("platform", verdict, problem));
            for (verdict, problem) in backup_report::findings(session, Reader::Doctor).await? {
                self.say("backups", verdict, problem);
            }
        }
        self.reporter.interrupt.check()
    }

    async fn tools(&self, session: &Session<'_>) -> Result<bool> {
        let env = &session.env;
        let ssh =
            env.lab.tool("ssh").ok_or_else(|| problem("can't find ssh").hint("apt install openssh-client").into());
        let mut has_all = true;
        let any_will_do: fn(&str) -> (Verdict, Problem) = |version| (Verdict::Ok, problem(version));
        let programs =
            terraform::programs(env).into_iter().map(|binary| (binary, "-version", terraform::judge_version as _));
        for (binary, flag, judge) in programs.chain([(ssh, "-V", any_will_do)]) {
            let version = async |binary: PathBuf| {
                let ran = session.runner.capture(&Cmd::new(&binary).arg(flag).env("CHECKPOINT_DISABLE", "1")).await?;
                let said = format!("{}{}", ran.stdout, ran.stderr);
                ran.or_fail(&binary.display().to_string())?;
                Ok(terraform::version_line(&said).to_string())
            };
            match self.passed("tools", async { version(binary?).await }.await)? {
                Some(version) => {
                    let (verdict, finding) = judge(&version);
                    self.say("tools", verdict, finding);
                }
                None => has_all = false,
            }
        }
        let surveyed = async {
            ansible::binary(env)?;
            Desired::as_written(session, Asking::default()).await
        };
        if let Some(desired) = self.passed("tools", surveyed.await)? {
            self.say("tools", Verdict::Ok, problem(format!("ansible-core {}", desired.survey.ansible_version)));
            if env.accelerate && desired.survey.mitogen.is_none() {
                let missing = problem("Mitogen is not installed, or doesn't support this Ansible");
                self.say(
                    "tools",
                    Verdict::Warning,
                    missing.hint("install mitogen beside ansible-core; runs are slower without it"),
                );
            }
            if let Some(unchecked) = session.requirements.get().and_then(|requirements| requirements.unchecked(env)) {
                self.say("playbooks", Verdict::Skipped, unchecked);
            }
            checks::playbook_problems(&desired, session)
                .into_iter()
                .for_each(|problem| self.say("playbooks", Verdict::Failed, problem));
        }
        Ok(has_all)
    }

    async fn key(&self, session: &Session<'_>) -> Result<bool> {
        let (env, runner) = (&session.env, &session.runner);
        let Some(key) = &env.ssh.key else {
            self.say("ssh key", Verdict::Skipped, problem("the settings name no ssh.key, so ssh chooses one"));
            return Ok(true);
        };
        let Some(public) = self.passed("ssh key", session.public_key().await)?.flatten() else { return Ok(false) };
        let shown = env.lab.show(key);
        let opened = runner.capture(&Cmd::new("ssh-keygen").args(["-y", "-P", "", "-f"]).arg(key)).await?;
        let in_agent = async || {
            runner.capture(&Cmd::new("ssh-add").arg("-L")).await.is_ok_and(|listed| listed.stdout.contains(&public))
        };
        let (verdict, finding) = if key.metadata().is_ok_and(|found| found.permissions().mode() & 0o077 != 0) {
            (
                Verdict::Failed,
                problem(format!("others can read {shown}, so ssh refuses it")).hint(format!("chmod 600 {shown}")),
            )
        } else if opened.success() && !opened.stdout.starts_with(&public) {
            (
                Verdict::Failed,
                problem(format!("{shown}.pub belongs to another key"))
                    .hint(format!("ssh-keygen -y -f {shown} > {shown}.pub")),
            )
        } else if opened.success() || in_agent().await {
            (Verdict::Ok, problem(format!("{shown} can be used")))
        } else {
            (
                Verdict::Failed,
                problem(format!("{shown} needs a passphrase, and is not in ssh-agent"))
                    .hint(format!("ssh-add {shown}")),
            )
        };
        self.say("ssh key", verdict, finding);
        Ok(true)
    }

    /// Fails if what looked like an empty state is a server with no endpoint.
    async fn state(&self, root: &Root<'_>, state: &State) -> Result<()> {
        let about = format!("{} holds {}", root.backend.place(), count(state.objects.len(), "resource"));
        if root.backend.kind == "local" && root.env.platform.kind != PlatformKind::Sandbox {
            let alone = problem(format!("{about}, and has no copy off this machine"));
            self.say(
                "state",
                Verdict::Warning,
                alone.hint("`baobab bundle create FILE` makes one to keep elsewhere; or use a remote backend"),
            );
        } else if root.may_lack_endpoint(state) && !root.prove_endpoint().await? {
            let unproven = problem(format!("{about}; whether the server can store a state was not checked"));
            self.say("state", Verdict::Skipped, unproven.hint("`baobab up` finds out before it makes anything"));
        } else {
            self.say("state", Verdict::Ok, problem(about));
        }
        if let Some(unlocked) = root.missing_lock() {
            self.say("state", Verdict::Warning, unlocked);
        }
        if root.backend.kind == "http" {
            let (verdict, finding) = root.exposure(state).await?;
            self.say("state", verdict, finding);
        }
        Ok(())
    }

    /// Gives those that are down, and whether that stops the environment's plans.
    async fn nodes(&self, stacks: &mut Stacks<'_>) -> Result<(BTreeSet<String>, bool)> {
        let Some(stranded) = outage::survey(stacks).await? else { return Ok((BTreeSet::new(), false)) };
        let stops_plans = stranded.has_hosts();
        let verdict = if stops_plans { Verdict::Failed } else { Verdict::Warning };
        self.say("nodes", verdict, stranded.problem(&stacks.session.env.name));
        Ok((stranded.outage.down, stops_plans))
    }

    /// Reads each state and makes a plan that takes no lock. Gives what that plan needs of the platform.
    async fn terraform(&self, session: &Session<'_>) -> Result<Option<Needs>> {
        let scope = Scope::default();
        let opened = planner::open(session, &Purpose::Up, Opening::Look, &scope, Given::default()).await;
        let Some(mut stacks) = self.passed("terraform", opened)?.map(|run| run.stacks) else { return Ok(None) };
        if self.passed("state", stacks.read_states(|_| true).await)?.is_none() {
            return Ok(None);
        }
        let mut has_states = true;
        for (root, state) in stacks.runs.iter().filter_map(|run| Some((&run.root, run.state()?))) {
            has_states &= self.passed("state", self.state(root, state).await)?.is_some();
        }
        if !has_states {
            return Ok(None);
        }
        self.passed("state", planner::judge_states(&stacks, &Purpose::Up, &scope))?;
        stacks.runs.iter_mut().for_each(|run| run.mode.unlocked = true);
        let (down, stops_plans) = self.nodes(&mut stacks).await?;
        if !stops_plans && self.passed("terraform", planning::plan(&mut stacks).await)?.is_some() {
            let changes = count(stacks.changes().map(|(_, changes)| changes.changed().count()).sum(), "change");
            self.say("terraform", Verdict::Ok, problem(format!("a plan can be made, with {changes}")));
        } else {
            // Where the provider is what fails, the platform's checks may well say why.
            stacks.runs.iter_mut().for_each(|run| run.mode.offline = true);
            if let Err(error) = planning::plan(&mut stacks).await {
                return error.unless_interrupted().map(|_| None);
            }
        }
        let mut all = Needs::default();
        stacks.changes().for_each(|(_, changes)| all.extend(changes.needs.clone()));
        if stops_plans {
            // That these are out has been said.
            all.machines.retain(|need| need.before.iter().flat_map(|old| &old.node).all(|node| !down.contains(node)));
        } else if !all.machines.is_empty() && all.machines.iter().all(|need| need.before.is_none()) {
            let untried = problem("the provider's own login was not tried, since it has no guest to look at yet");
            self.say("terraform", Verdict::Skipped, untried);
        }
        Ok(Some(all))
    }
}
