//! Puts a bundle's files into a checkout.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use super::archive::Bundle;
use super::checkout::Checkout;
use super::claims::{self, Record};
use super::envelope::Envelope;
use super::fate::{self, Fate, Found, Standing, Standings};
use super::manifest::{Item, Kind};
use super::origin::Origin;
use super::survey::{self, Survey};
use super::{content, keys, locks, report};
use crate::config::Lab;
use crate::error::{Result, problem};
use crate::reporter::Reporter;
use crate::store::owners::{self, Claim};
use crate::{names, store};

const COPIES: &str = ".baobab/replaced";

/// Decrypts and checks all of a bundle, and writes nothing.
pub async fn open(file: &Path, key_files: &[PathBuf], reporter: &Reporter<'_>) -> Result<Bundle> {
    let (envelope, shown, mut identities) = (Envelope::read(file)?, file.display(), Vec::new());
    match (envelope.takes_passphrase(), key_files.is_empty()) {
        (true, true) => identities.push(keys::unlocking(keys::passphrase(reporter).await?)),
        (true, false) => {
            return Err(problem(format!("{shown} opens with a passphrase")).hint("leave out --identity").into());
        }
        (false, true) => {
            return Err(problem(format!("{shown} opens with a key")).hint("name its file with --identity").into());
        }
        (false, false) => {
            for key_file in key_files {
                identities.extend(keys::identities(key_file, reporter).await?);
            }
        }
    }
    let step = reporter.step("open")?;
    let bundle = Bundle::read(file, envelope.open(&identities)?, &reporter.interrupt)?;
    step.done(report::about(&bundle.manifest));
    Ok(bundle)
}

/// Only says what a restore would do.
pub async fn check(lab: &Lab, mut bundle: Bundle, reporter: &Reporter<'_>) -> Result<()> {
    let checkout = admit(lab, &bundle, reporter).await?;
    let decided = Decided::of(lab, &mut bundle, &checkout)?;
    report::fates(&bundle.manifest, &decided.fates, &decided.standings, true, reporter);
    Ok(())
}

pub async fn restore(lab: &Lab, mut bundle: Bundle, reporter: &Reporter<'_>) -> Result<()> {
    let checkout = admit(lab, &bundle, reporter).await?;
    let _locks = locks::take(lab, &to_lock(lab, &bundle), "bundle restore")?;
    let decided = Decided::of(lab, &mut bundle, &checkout)?;
    let copies = format!("{COPIES}/{}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S%.3f"));

    // States go last. One that is still to come shows the next restore that this one was cut.
    let mut order: Vec<usize> = (0..decided.fates.len()).filter(|index| decided.fates[*index].writes()).collect();
    order.sort_by_key(|index| bundle.manifest.files[*index].kind == Kind::State);
    let mut done = Vec::new();
    let written = order.iter().try_for_each(|&index| {
        reporter.interrupt.check()?;
        put(lab, &mut bundle, index, &decided, &lab.root.join(&copies))?;
        done.push(index);
        Ok(())
    });
    if !done.is_empty() {
        reporter.changed(format!("restored {}", names::count(done.len(), "file")));
    }
    if done.iter().any(|index| decided.fates[*index] == Fate::Replace) {
        reporter.changed(format!("kept what was replaced in {copies}/"));
    }
    if written.is_err() {
        reporter.note(problem("the restore is not complete").hint("the same command finishes it"));
        return written;
    }

    report::fates(&bundle.manifest, &decided.fates, &decided.standings, false, reporter);
    let restored: Vec<&Item> = done.iter().map(|index| &bundle.manifest.files[*index]).collect();
    warn_if_exposed(&restored, &Checkout::of(lab, reporter).await?, reporter);
    let is_restored = |env: &&str| restored.iter().any(|item| item.envs.contains(*env));
    for env in lab.names().iter().map(|env| &**env).filter(is_restored) {
        if decided.standings[env] == Standing::Behind {
            reporter.next(format!("baobab plan {env}"));
        }
    }
    Ok(())
}

fn to_lock(lab: &Lab, bundle: &Bundle) -> BTreeSet<String> {
    locks::environments(lab).into_iter().chain(bundle.manifest.envs().into_iter().map(String::from)).collect()
}

/// Refuses another lab's bundle, and any write that a link could lead astray, those of the locks too.
async fn admit(lab: &Lab, bundle: &Bundle, reporter: &Reporter<'_>) -> Result<Checkout> {
    let (manifest, checkout) = (&bundle.manifest, Checkout::of(lab, reporter).await?);
    if let Some(why) = Origin::of(lab, &checkout)?.differs_from(&manifest.origin) {
        return Err(problem(format!("{} is a bundle of another lab", bundle.file.display()))
            .with([why, format!("it was made in {} by {}", manifest.root.display(), manifest.by)])
            .hint("restore it in a clone of that lab; `age --decrypt FILE | tar -x` unpacks it anywhere")
            .refusal());
    }
    let mut own = vec![".baobab/.gitignore".to_string(), ".baobab/owners.lock".into(), format!("{COPIES}/any")];
    for env in to_lock(lab, bundle) {
        own.extend(["lock", "known_hosts/any"].map(|file| format!(".baobab/envs/{env}/{file}")));
    }
    survey::check_ways(lab, manifest.files.iter().map(|item| &item.path).chain(&own).map(String::as_str))?;
    Ok(checkout)
}

struct Decided {
    /// One for each of the manifest's files.
    fates: Vec<Fate>,
    standings: Standings,
    claims: Vec<Claim>,
}

impl Decided {
    fn of(lab: &Lab, bundle: &mut Bundle, checkout: &Checkout) -> Result<Self> {
        let Survey { found, locals } = Survey::of(lab, bundle, checkout)?;
        let files: Vec<(&Item, Found)> = bundle.manifest.files.iter().zip(found).collect();
        let standings = fate::standings(&files, &locals);
        let (mut fates, mut claims) = (fate::fates(&files, &standings), Vec::new());

        let owners = bundle.manifest.files.iter().position(|item| item.kind == Kind::Owners);
        if let Some(index) = owners.filter(|index| fates[*index].writes()) {
            let mut bytes = Vec::new();
            bundle.copy(index, &mut bytes)?;
            claims = Record::parse(&bytes)?.states;
            let own: Record = store::load(&lab.root.join(&bundle.manifest.files[index].path))?.unwrap_or_default();
            let mut merged = own.states.clone();
            claims::merge(&mut merged, &claims, &standings);
            if merged == own.states {
                let why = "it has nothing to add".into();
                fates[index] = if fates[index] == Fate::Add { Fate::Skip(why) } else { Fate::Keep(why) };
            }
        }
        Ok(Self { fates, standings, claims })
    }
}

fn put(lab: &Lab, bundle: &mut Bundle, index: usize, decided: &Decided, copies: &Path) -> Result<()> {
    let Item { path, kind, executable, .. } = bundle.manifest.files[index].clone();
    let (file, make_folder) =
        (lab.root.join(&path), |file: &Path| file.parent().map_or(Ok(()), fs_err::create_dir_all));
    if decided.fates[index] == Fate::Replace {
        let copy = copies.join(&path);
        make_folder(&copy)?;
        content::write(&copy, false, |draft| io::copy(&mut fs_err::File::open(&file)?, draft).map(drop))?;
    }
    if kind == Kind::Owners {
        return owners::change(lab, false, |own| claims::merge(own, &decided.claims, &decided.standings)).map(drop);
    }
    make_folder(&file)?;
    Ok(content::write(&file, executable, |draft| bundle.copy(index, draft))?)
}

fn warn_if_exposed(restored: &[&Item], checkout: &Checkout, reporter: &Reporter<'_>) {
    let may_be_secret = |item: &&&Item| item.kind.is_state() || matches!(item.kind, Kind::Key | Kind::Variables);
    let paths = restored.iter().filter(may_be_secret).map(|item| &item.path);
    let exposed: Vec<&String> = paths.filter(|path| checkout.new.contains(*path)).collect();
    if !exposed.is_empty() {
        let warning = problem("git doesn't ignore these, and they may hold secrets").with(exposed);
        reporter.warn(warning.hint("add them to .gitignore before the next commit"));
    }
}
