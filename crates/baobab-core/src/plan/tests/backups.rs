//! No loss without its backup, as a table.

use super::*;
use crate::config::Hook;
use crate::error::problem;
use crate::machine::backup::Mark;
use crate::plan::backups::{Cover, Source};
use crate::plan::disks::{Renew, Restore, There};

fn guest() -> Guest {
    Guest { id: "7".into(), power: "running".into(), ..Guest::default() }
}

/// Every step by which db loses something.
fn losing() -> Vec<Step> {
    let mut detached = change(Action::Update, "db", "db");
    detached.effects.losses.push("the disk scsi1 is detached".into());
    let (host, guests) = ("db".to_string(), [("db".to_string(), guest())].into());
    vec![
        apply("main", vec![change(Action::Delete, "db", "")]),
        apply("main", vec![change(Action::Replace, "db", "cache")]),
        apply("main", vec![detached]),
        Step::Rollback(Rollback { name: "good".into(), guests, stay_off: BTreeSet::new() }),
        Step::Restore(Box::new(Restore { host: host.clone(), there: There::InUse, ..Restore::default() })),
        Step::Renew(Box::new(Renew { host, guest: guest(), ..Renew::default() })),
    ]
}

fn covers(source: Source) -> Covers {
    [("db".into(), Cover { source, newest: Ok(None), left_out: Vec::new() })].into()
}

fn is_refused(plan: &Plan) -> bool {
    guards::check(&plan.purpose, &plan.evidence, &plan.steps).is_err_and(|error| error.mentions("can't be backed up"))
}

#[test]
fn under_the_policy_a_loss_is_refused_unless_its_backup_comes_first_or_nothing_is_there() {
    let (on, off) = (Policy::To("pbs".into()), Policy::Off("it is skipped"));
    let known = || covers(Source::Guest(guest(), Mark::default()));
    let unknown = || covers(Source::Unknown(problem("no answer")));
    for step in losing() {
        // Whether it is refused, and whether a backup comes between the hook and the loss.
        let table = [
            (&on, known(), false, true),
            (&on, covers(Source::Nothing("it has vanished".into())), false, false),
            (&on, unknown(), true, false),
            (&on, Covers::new(), true, false),
            (&off, known(), false, false),
            (&off, unknown(), false, false),
        ];
        for (policy, covers, refused, backed_up) in table {
            let plan =
                plan_of(Purpose::Up, vec![Step::Hook(Hook::BeforeUp), step.clone()]).covered(policy.clone(), covers);
            let found = (is_refused(&plan), matches!(plan.steps[..], [Step::Hook(_), Step::BackUp(_), _]));
            assert_eq!(found, (refused, backed_up), "{step:?} under {policy:?}");
        }
        let mut late = plan_of(Purpose::Up, vec![step.clone()]).covered(on.clone(), known());
        late.steps.reverse();
        assert!(is_refused(&late), "{step:?}");
    }
}

#[test]
fn what_loses_no_machines_data_has_no_backup() {
    let restore = |there| Step::Restore(Box::new(Restore { host: "db".into(), there, ..Restore::default() }));
    let half_renewed = Renew { host: "db".into(), is_begun: true, ..Renew::default() };
    let table = [
        (apply("main", vec![change(Action::Update, "db", "db")]), 0),
        (apply("main", vec![change(Action::Delete, "", "")]), 1),
        (restore(There::Nothing), 0),
        (restore(There::Blank), 0),
        (restore(There::Stranded("pve2".into())), 1),
        (Step::Renew(Box::new(half_renewed)), 1),
    ];
    for (step, names) in table {
        let plan = plan_of(Purpose::Up, vec![step.clone()]);
        assert_eq!((plan.stakes().len(), plan.losses.len()), (0, names), "{step:?}");
    }
}
