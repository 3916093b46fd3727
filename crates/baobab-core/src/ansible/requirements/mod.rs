//! The roles and collections of `ansible.requirements`, which `ansible-galaxy` installs for this lab alone.
//!
//! What goes wrong here stops nothing by itself. It is kept, and reported with the playbooks' problems, so that a
//! Galaxy that is down keeps nobody from `ssh` or `rollback`.

mod installs;
mod listed;
mod paths;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Ansible, Survey};
use crate::config::Environment;
use crate::error::{Error, Result, problem};
use crate::event::Problem;
use crate::process::spool::{Listener, as_written};
use crate::{files, names};
use installs::{Install, Installs};
use listed::Listed;
use paths::{COLLECTIONS, ROLES, SearchPaths};

/// How Ansible says that it lacks a role, or something of a collection.
const LACKS: [&str; 8] = [
    "the role",
    "resolve module",
    "unable to locate collection",
    "no filter named",
    "no test named",
    "could not load",
    "unknown plugin",
    "unable to retrieve file",
];

/// What one command has of an environment's requirements.
#[derive(Default)]
pub struct Requirements {
    /// Makes Ansible find the install.
    variables: Vec<(String, String)>,
    /// The install, if there is one, is of what the files list now.
    is_current: bool,
    problems: Vec<Problem>,
    _held: Option<Install>,
}

impl Requirements {
    /// Without `may_install`, or after a failure, the environment's last good install serves.
    pub async fn of(ansible: &Ansible<'_>, may_install: bool) -> Result<Self> {
        let (env, installs) = (ansible.env, Installs::of(ansible.env));
        let current = match Listed::read(env) {
            Ok(listed) if listed.files.is_empty() => {
                if may_install {
                    installs.let_go(ansible.runner).await?;
                }
                return Ok(Self { is_current: true, ..Self::default() });
            }
            Ok(listed) if may_install => install(ansible, &installs, &listed).await.map(Some),
            Ok(listed) => installs.made_from(&listed.digest),
            Err(error) => Err(error),
        };
        let (current, problems) = match current {
            Ok(current) => (current, Vec::new()),
            Err(error) => (None, error.unless_interrupted()?.problems),
        };
        let is_current = current.is_some();
        let Some(install) = current.or(installs.last_good()?) else { return Ok(Self { problems, ..Self::default() }) };
        if !problems.is_empty() {
            ansible.runner.reporter.warn(problem("the roles and collections stay as they were last installed"));
        }
        let search = SearchPaths::of(ansible).await?;
        if may_install {
            search.shadows(env, &install.folder).into_iter().for_each(|shadow| ansible.runner.reporter.warn(shadow));
        }
        Ok(Self { variables: search.with(env, &install.folder)?, is_current, problems, _held: Some(install) })
    }

    pub fn given_to<'a>(&self, mut ansible: Ansible<'a>) -> Ansible<'a> {
        ansible.variables.extend(self.variables.iter().cloned());
        ansible
    }

    /// What a command that installs nothing could not look at.
    pub fn unchecked(&self, env: &Environment) -> Option<Problem> {
        let what = format!("what {} lists is not installed, so what uses it was not checked", shown(env));
        let hint = format!("`baobab plan {}` installs it", env.name);
        (!self.is_current && self.problems.is_empty()).then(|| problem(what).hint(hint))
    }

    /// The problems of Ansible's files, with those of the requirements in place of what merely follows from them.
    pub fn explain(&self, env: &Environment, found: Vec<Problem>) -> Vec<Problem> {
        let mut problems = self.problems.clone();
        for found in found {
            let words = Error::from(found.clone()).words().to_lowercase();
            if !LACKS.iter().any(|lack| words.contains(lack)) {
                problems.push(found);
            } else if self.is_current {
                problems.push(with_hint(env, found));
            }
        }
        problems
    }
}

/// Differs whenever the installed files do.
pub fn identity(env: &Environment, survey: &Survey) -> Option<String> {
    Installs::of(env).among(&survey.paths(ROLES.setting))
}

fn shown(env: &Environment) -> String {
    names::list(env.requirements.iter().map(|file| env.lab.show(file)))
}

async fn install(ansible: &Ansible<'_>, installs: &Installs<'_>, listed: &Listed) -> Result<Install> {
    if let Some(install) = installs.own(&listed.digest)? {
        return Ok(install);
    }
    let turn = installs.turn(ansible.runner).await?;
    let install = match installs.made_from(&listed.digest)? {
        Some(install) => install,
        None => {
            let draft = turn.draft()?;
            for file in &listed.files {
                run_galaxy(ansible, file, draft.path()).await?;
            }
            turn.keep(draft)?
        }
    };
    turn.choose(Some((&listed.digest, &install)))?;
    Ok(install)
}

/// It is shown no other folder of roles or collections, or it would pass over what it finds there.
async fn run_galaxy(ansible: &Ansible<'_>, file: &Path, into: &Path) -> Result<()> {
    let (env, runner) = (ansible.env, ansible.runner);
    let shown = env.lab.show(file);
    // A note, since a step's spinner would draw over a question from git or ssh.
    runner.reporter.note(problem(format!("installing what {shown} lists")));
    let work = runner.folder("galaxy")?;
    let places = [
        (ROLES.variable, into.join(ROLES.folder)),
        (COLLECTIONS.variable, into.join(COLLECTIONS.folder)),
        ("ANSIBLE_LOCAL_TEMP", work.path().join("tmp")),
        ("ANSIBLE_GALAXY_CACHE_DIR", work.path().join("cache")),
    ];
    let mut cmd = ansible.cmd_of(&companion(ansible, "ansible-galaxy")?);
    for (variable, path) in places {
        cmd = cmd.env(variable, paths::for_list(env, &path)?);
    }
    let cmd = cmd.envs([("ANSIBLE_COLLECTIONS_SCAN_SYS_PATH", "0"), ("ANSIBLE_GALAXY_DISPLAY_PROGRESS", "0")]);
    let cmd = cmd.args(["install", "-r"]).arg(ansible.path(file)).prompts(true).outside();
    let finished = runner.follow(&cmd, "galaxy", Listener::Lines(&mut as_written)).await?;
    runner.reporter.interrupt.check()?;
    if finished.code == 0 {
        return Ok(());
    }
    let failed = finished.failure(&format!("installing what {shown} lists"));
    Err(failed.hint("mend the entry, or check that its source can be reached; the next run tries again").into())
}

/// Another program of the same Ansible.
fn companion(ansible: &Ansible<'_>, name: &str) -> Result<PathBuf> {
    let beside = Some(ansible.binary.with_file_name(name)).filter(|program| program.is_file());
    let missing = || problem(format!("can't find {name}")).hint("it comes with ansible-core; put it on PATH").into();
    beside.or_else(|| ansible.env.lab.tool(name)).ok_or_else(missing)
}

/// Points at a requirements file that the settings don't name.
fn with_hint(env: &Environment, lacking: Problem) -> Problem {
    let playbooks = env.playbooks.values().flatten().filter_map(|playbook| playbook.parent());
    let homes: BTreeSet<&Path> = playbooks.chain([&*env.ansible_dir, &*env.lab.root]).collect();
    let folders = homes.into_iter().flat_map(|home| [home.into(), home.join("roles"), home.join("collections")]);
    let is_unnamed = |file: &PathBuf| {
        let name = files::name_of(file);
        name.contains("requirements")
            && (name.ends_with(".yml") || name.ends_with(".yaml"))
            && !env.requirements.contains(file)
    };
    let unnamed: Vec<String> =
        folders.flat_map(|folder| files::entries(&folder)).filter(is_unnamed).map(|file| env.lab.show(&file)).collect();
    if unnamed.is_empty() {
        return lacking;
    }
    let files = names::list(unnamed);
    lacking.hint(format!("if it is listed in {files}, name that file in ansible.requirements, and baobab installs it"))
}
