//! The commands and their flags. The help, the man pages and docs/commands.md all come from here.

use std::path::PathBuf;

use clap::{Parser, Subcommand, ValueEnum, ValueHint};

use crate::completion::{SHELLS, hosts};

macro_rules! examples {
    ($($line:literal),+ $(,)?) => { concat!("Examples:", $("\n  ", $line),+) };
}

mod chores;
mod data;
mod nested;
mod rehearse;
mod shared;

pub use chores::{AllowOutage, Exec, Logs, Patch};
pub use data::{Backup, Bundle, SkipBackup};
pub use nested::{Environments, Snapshot, States};
pub use rehearse::Rehearse;
pub use shared::{AnyEnv, Consent, Env, Hosts, Losses, Scope};

/// Takes a homelab from a map of VMs to configured hosts with working DNS
#[derive(Debug, Parser)]
#[command(name = "baobab", bin_name = "baobab", version, max_term_width = 100)]
#[command(after_help = examples!(
    "baobab init mylab              # write a whole lab, with a sandbox to try",
    "baobab plan staging            # see what would change",
    "baobab up staging              # VMs, inventory, DNS and playbooks",
    "baobab ssh staging app1        # a shell on a host",
))]
pub struct Cli {
    #[command(subcommand)]
    pub verb: Verb,
    /// Start in this folder; the lab is the nearest one at or above it
    #[arg(short = 'C', global = true, value_hint = ValueHint::DirPath, help_heading = "Global options")]
    pub dir: Option<PathBuf>,
    /// Print one JSON event a line, and never ask
    #[arg(long, global = true, help_heading = "Global options")]
    pub json: bool,
    /// Show the tools' own output, which the run's logs always keep
    #[arg(short, long, global = true, help_heading = "Global options")]
    pub verbose: bool,
    /// Log each command run, cache hit or miss, and guard's verdict
    #[arg(long, global = true, help_heading = "Global options")]
    pub debug: bool,
}

#[derive(Debug, Subcommand)]
pub enum Verb {
    /// Bring an environment up: VMs, inventory, DNS and playbooks
    ///
    /// Shows one plan, gets consent, applies exactly that plan, waits for the hosts, runs the playbooks and
    /// checks DNS and health. After a failure or an interruption, the same command finishes the job.
    #[command(after_help = examples!(
        "baobab up staging",
        "baobab up staging --yes --changed       # playbooks only where needed",
        "baobab up staging --allow-destroy db1   # db1 may be replaced or deleted",
        "baobab up production --plan next.baobab-plan",
    ))]
    Up {
        #[command(flatten)]
        env: Env,
        #[command(flatten)]
        consent: Consent,
        /// Apply a file from `plan --out`, with no further question
        #[arg(long, value_name = "FILE")]
        plan: Option<PathBuf>,
        /// First snapshot the hosts that are about to change
        #[arg(long)]
        snapshot: bool,
        #[command(flatten)]
        skip: SkipBackup,
        #[command(flatten)]
        outage: AllowOutage,
        #[command(flatten)]
        scope: Scope,
    },
    /// Show what `up` would do, and change nothing
    #[command(after_help = examples!(
        "baobab plan staging",
        "baobab plan staging --check             # also what the playbooks would do",
        "baobab plan staging --format markdown   # for a pull request",
        "baobab plan production --out next.baobab-plan",
    ))]
    Plan {
        #[command(flatten)]
        env: Env,
        /// Save the plan for `up --plan`; the file is a secret
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
        /// Also run the playbooks in check mode on the hosts that exist
        #[arg(long)]
        check: bool,
        /// Exit with 2 when changes are pending
        #[arg(long)]
        detailed_exitcode: bool,
        /// How to write the plan; --json overrides it
        #[arg(long, value_enum, default_value_t)]
        format: Format,
        #[command(flatten)]
        skip: SkipBackup,
        #[command(flatten)]
        outage: AllowOutage,
        #[command(flatten)]
        scope: Scope,
    },
    /// Run an environment's playbooks on throwaway copies of its hosts
    ///
    /// Each guest gets a container with its real name and address, on a network with no way to the real lab. Runs
    /// bootstrap, site, the DNS and health checks, and site again, which must change nothing.
    #[command(after_help = examples!(
        "baobab rehearse production",
        "baobab rehearse production --from main   # the upgrade, with each file's diff",
        "baobab rehearse production --keep        # leave it for ssh --rehearsal",
        "baobab rehearse production --remove",
    ))]
    Rehearse(Rehearse),
    /// Run the teardown playbook, then destroy the stacks in reverse order
    ///
    /// Without --confirm, lists what would go.
    #[command(after_help = examples!(
        "baobab destroy staging                  # list what would go",
        "baobab destroy staging --confirm",
        "baobab destroy production --confirm=production --allow-destroy stack:data",
    ))]
    Destroy {
        #[command(flatten)]
        env: Env,
        /// Really destroy; a protected environment needs its name here
        #[arg(long, value_name = "ENV", num_args = 0..=1, require_equals = true, default_missing_value = "")]
        confirm: Option<String>,
        /// Destroy only this stack; may be repeated
        #[arg(long = "stack", value_name = "NAME")]
        stacks: Vec<String>,
        #[command(flatten)]
        losses: Losses,
        /// Leave out the teardown playbook
        #[arg(long)]
        skip_teardown: bool,
        #[command(flatten)]
        skip: SkipBackup,
    },
    /// Write the inventory and the zones from the current state
    #[command(after_help = examples!("baobab inventory staging"))]
    Inventory {
        #[command(flatten)]
        env: Env,
        #[command(flatten)]
        losses: Losses,
        /// Accept an empty state although the inventory lists hosts
        #[arg(long)]
        start_afresh: bool,
    },
    /// Render the zones afresh, then run Ansible alone
    ///
    /// Works from the generated files, so it needs no state and no platform token.
    #[command(after_help = examples!(
        "baobab deploy staging",
        "baobab deploy staging --limit dns --check",
        "baobab deploy staging playbooks/upgrade.yml -- -e reboot=true",
    ))]
    Deploy {
        #[command(flatten)]
        env: Env,
        /// The playbook to run instead of site
        #[arg(value_hint = ValueHint::FilePath)]
        playbook: Option<String>,
        /// Run only on the hosts that match this Ansible pattern
        #[arg(long, value_name = "PATTERN", add = hosts())]
        limit: Option<String>,
        /// Run only the tasks with these tags, joined by commas
        #[arg(long)]
        tags: Option<String>,
        /// Show what the playbook would change, and change nothing
        #[arg(long)]
        check: bool,
        /// Run only on hosts whose playbooks or variables changed, or that fail a health check
        #[arg(long)]
        changed: bool,
        #[command(flatten)]
        consent: Consent,
        /// Passed on to ansible-playbook
        #[arg(last = true)]
        args: Vec<String>,
    },
    /// Run Terraform alone, with the environment's state, variables and secrets
    ///
    /// Holds the environment's lock, takes no backup, and exits with Terraform's code.
    #[command(after_help = examples!(
        "baobab tf staging -- state list",
        "baobab tf staging --stack data -- output -json",
        "baobab tf production --confirm=production -- state mv FROM TO",
    ))]
    Tf {
        #[command(flatten)]
        env: Env,
        /// The stack, where the environment has several
        #[arg(long, value_name = "NAME")]
        stack: Option<String>,
        /// The name of a protected environment, for a command that changes its state
        #[arg(long, value_name = "ENV", num_args = 0..=1, require_equals = true, default_missing_value = "")]
        confirm: Option<String>,
        /// Terraform's subcommand and its arguments
        #[arg(last = true, required = true)]
        args: Vec<String>,
    },
    /// Open a shell or run a command on a host
    ///
    /// Connects as Ansible would, checks the host's pinned key, and exits with the command's code.
    #[command(after_help = examples!("baobab ssh staging app1", "baobab ssh staging dns1 -- systemctl status named"))]
    Ssh {
        #[command(flatten)]
        env: Env,
        /// The host's name in the inventory
        #[arg(add = hosts())]
        host: String,
        /// Go to its copy, in a rehearsal that --keep has left running
        #[arg(long)]
        rehearsal: bool,
        /// What to run instead of a shell
        #[arg(last = true)]
        command: Vec<String>,
    },
    /// Run one command on many hosts at once
    ///
    /// Shows each host's exit code and output together, and exits with 1 unless the command succeeded on all.
    #[command(after_help = examples!(
        "baobab exec staging -- uptime",
        "baobab exec staging web --sudo -- systemctl reload nginx",
        "baobab exec staging -- 'df -h | grep /srv'",
    ))]
    Exec(Exec),
    /// Show a host's journal
    #[command(after_help = examples!(
        "baobab logs staging app1",
        "baobab logs staging dns1 named --follow",
        "baobab logs staging app1 nginx --since -2h",
    ))]
    Logs(Logs),
    /// Print an OpenSSH configuration, for plain ssh, scp, rsync and editors
    ///
    /// Each host is called HOST.ENV, and also HOST where no other has that name.
    #[command(after_help = examples!(
        "baobab ssh-config > ~/.ssh/baobab   # then Include it in ~/.ssh/config",
        "baobab ssh-config staging",
    ))]
    SshConfig(AnyEnv),
    /// Upgrade the hosts' packages one host at a time, and reboot where needed
    ///
    /// Shows what each host would get, and asks. Stops at the first host that doesn't come back healthy. After
    /// a failure or an interruption, the same command carries on.
    #[command(after_help = examples!(
        "baobab patch staging --check   # only show what each host would get",
        "baobab patch staging",
        "baobab patch production --snapshot --limit web",
    ))]
    Patch(Patch),
    /// Accept a host's new SSH key
    #[command(after_help = examples!("baobab trust staging app1"))]
    Trust {
        #[command(flatten)]
        env: Env,
        /// The host's name in the inventory
        #[arg(add = hosts())]
        host: String,
    },
    /// Check the lab's files, with no credentials and no network
    #[command(after_help = examples!("baobab validate", "baobab validate staging"))]
    Validate(AnyEnv),
    /// Check the tools, the credentials and the platform
    #[command(after_help = examples!("baobab doctor", "baobab doctor production"))]
    Doctor(AnyEnv),
    /// Show the hosts and how they are
    #[command(after_help = examples!("baobab status", "baobab status staging --json"))]
    Status(AnyEnv),
    /// Say whether reality matches the repository
    ///
    /// Looks at Terraform's plan, Ansible in check mode, the records that DNS serves, the health checks and the
    /// platform's guests, and changes nothing. Exits with 0 when clean, 2 on drift, and 1 when it could not tell.
    #[command(after_help = examples!("baobab drift production"))]
    Drift(Env),
    /// List past runs, or show one with its logs
    #[command(after_help = examples!("baobab runs", "baobab runs 20260314-091500"))]
    Runs {
        /// A run's id, from the list
        id: Option<String>,
    },
    /// Draw stacks, nodes, hosts, groups and names as a Mermaid diagram
    #[command(after_help = examples!("baobab graph staging > staging.mmd"))]
    Graph(Env),
    /// Replace hosts' machines and configure them anew, one at a time
    #[command(after_help = examples!(
        "baobab rebuild staging app1",
        "baobab rebuild staging db1 --keep-data   # a new system, the same data disks",
        "baobab rebuild staging dns1 dns2 --yes \\",
        "  --allow-destroy dns1 --allow-destroy dns2",
    ))]
    Rebuild {
        #[command(flatten)]
        env: Env,
        /// The hosts, in the order to rebuild them
        #[arg(value_name = "HOST", required = true, add = hosts())]
        hosts: Vec<String>,
        /// Renew only the system disk, and keep the data disks with their files
        #[arg(long)]
        keep_data: bool,
        #[command(flatten)]
        consent: Consent,
        #[command(flatten)]
        skip: SkipBackup,
        #[command(flatten)]
        outage: AllowOutage,
    },
    /// Create, list and delete backups
    ///
    /// A backup outlives its machine. With backup.storage set, baobab also takes one before every loss.
    #[command(subcommand, after_help = examples!("baobab backup create production", "baobab backup list production"))]
    Backup(Backup),
    /// Bring a host back from a backup, also one that was destroyed or has vanished
    ///
    /// First backs up what it overwrites. After a failure or an interruption, the same command finishes the job.
    #[command(after_help = examples!(
        "baobab restore production db1",
        "baobab restore production db1 --from ID --yes --allow-destroy db1",
    ))]
    Restore {
        #[command(flatten)]
        env: Env,
        /// The host; it needs its entry in Terraform's files
        #[arg(add = hosts())]
        host: String,
        /// A backup's id, from `backup list`; default: the host's newest
        #[arg(long, value_name = "ID")]
        from: Option<String>,
        #[command(flatten)]
        consent: Consent,
        #[command(flatten)]
        skip: SkipBackup,
    },
    /// Move a lab to another machine: states, variables, keys and pins, in one encrypted file
    #[command(subcommand, after_help = examples!("baobab bundle create ~/lab.age", "baobab bundle restore ~/lab.age"))]
    Bundle(Bundle),
    /// Create, list and delete snapshots
    ///
    /// A snapshot dies with its machine, so it is no guard against a replacement.
    #[command(subcommand, after_help = examples!(
        "baobab snapshot create staging before-upgrade",
        "baobab snapshot list staging",
    ))]
    Snapshot(Snapshot),
    /// Return hosts to a snapshot, losing what they have written since
    #[command(after_help = examples!(
        "baobab rollback staging before-upgrade",
        "baobab rollback staging before-upgrade --host db1 --yes --allow-destroy db1",
    ))]
    Rollback {
        #[command(flatten)]
        env: Env,
        /// The snapshot's name
        name: String,
        #[command(flatten)]
        hosts: Hosts,
        /// Go ahead without asking
        #[arg(short, long)]
        yes: bool,
        /// Let this host lose what it has written since; may be repeated
        #[arg(long, value_name = "HOST", add = hosts())]
        allow_destroy: Vec<String>,
        #[command(flatten)]
        skip: SkipBackup,
    },
    /// Write a new lab, or propose settings for an existing repository
    #[command(after_help = examples!(
        "baobab init mylab   # a whole lab, with a sandbox to try",
        "baobab init         # in a repository that has Terraform and Ansible files",
    ))]
    Init {
        /// The folder; default: the working folder
        #[arg(value_name = "DIR", value_hint = ValueHint::DirPath)]
        folder: Option<PathBuf>,
    },
    /// Print the entries and import blocks that take over Proxmox guests as they are
    ///
    /// Changes nothing. Each entry is first planned against its guest, and one that would alter the guest is
    /// not offered.
    #[command(after_help = examples!("baobab adopt production 101", "baobab adopt production 101 102 200"))]
    Adopt {
        #[command(flatten)]
        env: Env,
        /// The ids of the VMs and containers
        #[arg(value_name = "ID", required = true)]
        ids: Vec<u32>,
    },
    /// Bring the files that `init` wrote up to this baobab's, keeping your edits
    ///
    /// Merges the modules, roots, playbooks, roles and scripts. A file that conflicts stays as it is, with the
    /// new version beside it. Guest lists, settings and inventories are not touched.
    #[command(after_help = examples!("baobab upgrade --check   # only show the diff", "baobab upgrade"))]
    Upgrade {
        /// Show what would change, and change nothing
        #[arg(long)]
        check: bool,
    },
    /// List, copy and compare environments
    #[command(subcommand, after_help = examples!("baobab env list", "baobab env diff staging production"))]
    Env(Environments),
    /// Show and settle who owns each Terraform state
    ///
    /// None of these changes a state or a machine.
    #[command(subcommand, after_help = examples!("baobab state list", "baobab state claim home --confirm"))]
    State(States),
    /// Print the JSON Schema of the settings files, for editors
    #[command(after_help = examples!("baobab schema > baobab.schema.json"))]
    Schema,
    /// Print a shell's completions, which know environment and host names
    #[command(after_help = examples!(
        "source <(baobab completions bash)   # in ~/.bashrc",
        "baobab completions fish > ~/.config/fish/completions/baobab.fish",
    ))]
    Completions {
        /// The shell
        #[arg(value_parser = SHELLS)]
        shell: String,
    },
    /// Write the man pages or the command reference
    #[command(hide = true, after_help = examples!("baobab manual --markdown > docs/commands.md"))]
    Manual {
        /// Write the man pages into this folder
        #[arg(long, value_name = "DIR", required_unless_present = "markdown")]
        man: Option<PathBuf>,
        /// Print the command reference
        #[arg(long, conflicts_with = "man")]
        markdown: bool,
    },
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Markdown,
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    fn check_examples(command: &clap::Command) {
        let help = command.get_after_help().unwrap_or_else(|| panic!("{command} has no examples")).to_string();
        for example in help.replace("\\\n", "").lines().skip(1) {
            let from = example.find("baobab ").unwrap();
            let words = shlex::split(example[from..].split(['>', ')']).next().unwrap()).unwrap();
            Cli::try_parse_from(words).unwrap_or_else(|error| panic!("{example}: {error}"));
        }
        assert!(help.lines().all(|line| line.len() <= 80), "{help}");
        command.get_subcommands().for_each(check_examples);
    }

    #[test]
    fn every_command_has_examples_that_parse() {
        Cli::command().debug_assert();
        check_examples(&Cli::command());
    }
}
