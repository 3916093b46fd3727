//! From what was typed to what the core is asked.

use std::path::PathBuf;

use baobab_core::{Command, Options};

use crate::args::{
    Backup, Bundle, Cli, Consent, Environments, Exec, Format, Logs, Patch, Rehearse, Scope, Snapshot, States, Verb,
};
use crate::ui::{Form, View};

pub enum Request {
    Core(Command, Box<Options>),
    Completions(String),
    ManPages(PathBuf),
    Reference,
}

impl Consent {
    fn set(self, options: &mut Options) {
        (options.yes, options.allow_destroy) = (self.yes, self.losses.allow_destroy);
    }
}

impl Scope {
    fn set(self, options: &mut Options) {
        let Self { stacks, limit, changed, bootstrap, start_afresh, migrate_state } = self;
        (options.stacks, options.limit, options.changed, options.bootstrap) = (stacks, limit, changed, bootstrap);
        (options.start_afresh, options.migrate_state) = (start_afresh, migrate_state);
    }
}

impl Cli {
    pub fn view(&self) -> View {
        let form = match self.verb {
            _ if self.json => Form::Json,
            Verb::Plan { format: Format::Markdown, .. } => Form::Markdown,
            _ => Form::Text,
        };
        View { form, verbose: self.verbose, debug: self.debug }
    }

    pub fn into_request(self) -> Request {
        let mut options = Options::default();
        options.dir = self.dir;
        let command = match self.verb {
            Verb::Up { env, consent, plan, snapshot, skip, outage, scope } => {
                options.allow_outage = outage.allow_outage;
                consent.set(&mut options);
                scope.set(&mut options);
                (options.plan, options.snapshot, options.skip_backup) = (plan, snapshot, skip.skip_backup);
                Command::Up { env: env.name }
            }
            Verb::Plan { env, out, check, detailed_exitcode, format: _, skip, outage, scope } => {
                options.allow_outage = outage.allow_outage;
                scope.set(&mut options);
                options.skip_backup = skip.skip_backup;
                (options.out, options.check, options.detailed_exitcode) = (out, check, detailed_exitcode);
                Command::Plan { env: env.name }
            }
            Verb::Destroy { env, confirm, stacks, losses, skip_teardown, skip } => {
                (options.confirm, options.stacks, options.skip_backup) = (confirm, stacks, skip.skip_backup);
                (options.allow_destroy, options.skip_teardown) = (losses.allow_destroy, skip_teardown);
                Command::Destroy { env: env.name }
            }
            Verb::Inventory { env, losses, start_afresh } => {
                (options.allow_destroy, options.start_afresh) = (losses.allow_destroy, start_afresh);
                Command::Inventory { env: env.name }
            }
            Verb::Deploy { env, playbook, limit, tags, check, changed, consent, args } => {
                consent.set(&mut options);
                (options.limit, options.tags, options.check, options.changed) = (limit, tags, check, changed);
                Command::Deploy { env: env.name, playbook, args }
            }
            Verb::Tf { env, stack, confirm, args } => {
                (options.stacks, options.confirm) = (stack.into_iter().collect(), confirm);
                Command::Tf { env: env.name, args }
            }
            Verb::Rehearse(Rehearse { env, from, limit, fresh, keep, remove }) => {
                (options.from, options.limit) = (from, limit);
                (options.fresh, options.keep, options.remove) = (fresh, keep, remove);
                Command::Rehearse { env: env.name }
            }
            Verb::Ssh { env, host, rehearsal, command } => {
                options.rehearsal = rehearsal;
                Command::Ssh { env: env.name, host, words: command }
            }
            Verb::Exec(Exec { env, pattern, sudo, yes, command }) => {
                (options.sudo, options.yes) = (sudo, yes);
                Command::Exec { env: env.name, pattern, words: command }
            }
            Verb::Logs(Logs { env, host, unit, follow, lines, since }) => {
                (options.follow, options.lines, options.since) = (follow, lines, since);
                Command::Logs { env: env.name, host, unit }
            }
            Verb::SshConfig(any) => Command::SshConfig { env: any.env },
            Verb::Patch(Patch { env, limit, check, no_reboot, snapshot, yes, outage }) => {
                (options.limit, options.check, options.no_reboot) = (limit, check, no_reboot);
                (options.snapshot, options.yes, options.allow_outage) = (snapshot, yes, outage.allow_outage);
                Command::Patch { env: env.name }
            }
            Verb::Trust { env, host } => Command::Trust { env: env.name, host },
            Verb::Validate(any) => Command::Validate { env: any.env },
            Verb::Doctor(any) => Command::Doctor { env: any.env },
            Verb::Status(any) => Command::Status { env: any.env },
            Verb::Drift(env) => Command::Drift { env: env.name },
            Verb::Runs { id } => Command::Runs { id },
            Verb::Graph(env) => Command::Graph { env: env.name },
            Verb::Rebuild { env, hosts, keep_data, consent, skip, outage } => {
                options.allow_outage = outage.allow_outage;
                consent.set(&mut options);
                (options.keep_data, options.skip_backup) = (keep_data, skip.skip_backup);
                Command::Rebuild { env: env.name, hosts }
            }
            Verb::Backup(Backup::Create { env, hosts }) => Command::BackupCreate { env: env.name, hosts: hosts.names },
            Verb::Backup(Backup::List { env, hosts }) => Command::BackupList { env: env.name, hosts: hosts.names },
            Verb::Backup(Backup::Delete { env, ids, hosts, yes, allow_destroy }) => {
                (options.yes, options.allow_destroy) = (yes, allow_destroy);
                Command::BackupDelete { env: env.name, ids, hosts: hosts.names }
            }
            Verb::Restore { env, host, from, consent, skip } => {
                consent.set(&mut options);
                (options.from, options.skip_backup) = (from, skip.skip_backup);
                Command::Restore { env: env.name, host }
            }
            Verb::Bundle(Bundle::Create { file, recipients }) => {
                options.recipients = recipients;
                Command::BundleCreate { file }
            }
            Verb::Bundle(Bundle::Restore { file, identities, check }) => {
                (options.identities, options.check) = (identities, check);
                Command::BundleRestore { file }
            }
            Verb::Snapshot(Snapshot::Create { env, name, hosts }) => {
                Command::SnapshotCreate { env: env.name, name, hosts: hosts.names }
            }
            Verb::Snapshot(Snapshot::List { env, hosts }) => {
                Command::SnapshotList { env: env.name, hosts: hosts.names }
            }
            Verb::Snapshot(Snapshot::Delete { env, name, hosts, yes }) => {
                options.yes = yes;
                Command::SnapshotDelete { env: env.name, name, hosts: hosts.names }
            }
            Verb::Rollback { env, name, hosts, yes, allow_destroy, skip } => {
                (options.yes, options.allow_destroy, options.skip_backup) = (yes, allow_destroy, skip.skip_backup);
                Command::Rollback { env: env.name, name, hosts: hosts.names }
            }
            Verb::Init { folder } => Command::Init { dir: folder },
            Verb::Adopt { env, ids } => {
                Command::Adopt { env: env.name, ids: ids.iter().map(ToString::to_string).collect() }
            }
            Verb::Upgrade { check } => {
                options.check = check;
                Command::Upgrade
            }
            Verb::Env(Environments::List) => Command::EnvList,
            Verb::Env(Environments::New { name, from }) => Command::EnvNew { name, from },
            Verb::Env(Environments::Diff { first, second }) => Command::EnvDiff { first, second },
            Verb::State(States::List) => Command::StateList,
            Verb::State(States::Claim { env, stacks, confirm }) => {
                (options.stacks, options.confirm) = (stacks, confirm.name);
                Command::StateClaim { env: env.name }
            }
            Verb::State(States::Forget { env, stacks, confirm }) => {
                (options.stacks, options.confirm) = (stacks, confirm.name);
                Command::StateForget { env: env.name }
            }
            Verb::State(States::Unprotect { env, confirm }) => {
                options.confirm = confirm.name;
                Command::StateUnprotect { env: env.name }
            }
            Verb::Schema => Command::Schema,
            Verb::Completions { shell } => return Request::Completions(shell),
            Verb::Manual { man, .. } => return man.map_or(Request::Reference, Request::ManPages),
        };
        Request::Core(command, Box::new(options))
    }
}
