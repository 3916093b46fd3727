//! Makes a bundle. Nothing but ciphertext is ever written.

use std::path::{Path, PathBuf};

use age::Recipient;
use secrecy::SecretString;

use super::checkout::Checkout;
use super::contents::Contents;
use super::envelope::{self, Envelope, Seal};
use super::manifest::{self, Manifest};
use super::origin::Origin;
use super::{archive, content, keys, locks, omissions, report};
use crate::config::{Environment, Lab};
use crate::error::{Error, Result, gather, problem};
use crate::reporter::Reporter;
use crate::store::runs;
use crate::{files, names};

/// With no recipients, it takes a passphrase.
pub async fn create(
    lab: &Lab,
    file: &Path,
    recipients: Vec<Box<dyn Recipient>>,
    reporter: &Reporter<'_>,
) -> Result<()> {
    let envs = gather(lab.names().iter().map(|name| lab.environment(name)))?;
    let file = destination(file)?;
    let earlier = earlier_to_prove(&file)?;
    let passphrase = if recipients.is_empty() { Some(keys::new_passphrase(reporter).await?) } else { None };

    let step = reporter.step("bundle")?;
    if let Some(earlier) = earlier {
        prove(&file, earlier, passphrase.clone())?;
    }
    let seal = match passphrase {
        Some(passphrase) => Seal::new(&[keys::locking(passphrase)])?,
        None => Seal::new(&envelope::tagged(recipients))?,
    };
    let remembered = locks::environments(lab);
    let _locks = locks::take(lab, &remembered, "bundle create")?;
    let checkout = Checkout::of(lab, reporter).await?;
    let mut contents = Contents::of(lab, &envs, &remembered, &checkout)?;
    contents.held.remove(&lab.show(&file));
    contents.untracked.remove(&lab.show(&file));
    let manifest = manifest_of(lab, &envs, &contents, &checkout)?;
    content::write(&file, false, |draft| {
        seal.write(draft, |plaintext| archive::write(plaintext, &manifest, &lab.root, &reporter.interrupt))
    })?;
    let count = names::count(manifest.files.len(), "file");
    step.done(&count);

    report::held(&manifest, reporter);
    report::left_out(&manifest, reporter);
    warn_of_gaps(&contents, &checkout, reporter);
    reporter.changed(format!("wrote {}, with {count}", lab.show(&file)));
    Ok(())
}

fn manifest_of(lab: &Lab, envs: &[Environment], contents: &Contents, checkout: &Checkout) -> Result<Manifest> {
    Ok(Manifest {
        version: manifest::VERSION,
        made: jiff::Timestamp::now(),
        by: runs::who(),
        root: lab.root.to_string_lossy().into_owned().into(),
        commit: checkout.commit.clone(),
        origin: Origin::of(lab, checkout)?,
        files: contents.items(lab)?,
        left_out: omissions::of(lab, envs, contents, checkout),
    })
}

/// A link is written through.
fn destination(file: &Path) -> Result<PathBuf> {
    if let Ok(real) = file.canonicalize() {
        return Ok(real);
    }
    match file.parent().and_then(|folder| folder.canonicalize().ok()) {
        _ if file.is_symlink() => Err(occupied(file, "it is a link that leads nowhere")),
        Some(folder) => Ok(folder.join(file.file_name().unwrap_or_default())),
        None => Err(problem(format!("the folder for {} doesn't exist", file.display())).hint("make it first").into()),
    }
}

fn occupied(file: &Path, why: &str) -> Error {
    problem(format!("{} exists, and only a bundle is written over", file.display()))
        .at(why)
        .hint("choose another name, or remove it yourself")
        .refusal()
}

/// The file that is there, if only its passphrase can show that it is a bundle.
fn earlier_to_prove(file: &Path) -> Result<Option<Envelope<'_>>> {
    if files::name_of(file).is_empty() || file.is_dir() {
        return Err(problem(format!("{} is a folder", file.display())).hint("name a file, such as lab.age").into());
    }
    // An empty file, as from mktemp, has nothing to lose.
    if file.metadata().map_or(true, |found| found.is_file() && found.len() == 0) {
        return Ok(None);
    }
    match Envelope::read(file) {
        Ok(envelope) if envelope.is_tagged() => Ok(None),
        Ok(envelope) if envelope.takes_passphrase() => Ok(Some(envelope)),
        _ => Err(occupied(file, "it is none")),
    }
}

fn prove(file: &Path, earlier: Envelope<'_>, passphrase: Option<SecretString>) -> Result<()> {
    match passphrase.map(|passphrase| earlier.open(&[keys::unlocking(passphrase)]).map(archive::is_bundle)) {
        Some(Ok(true)) => Ok(()),
        Some(Ok(false)) => Err(occupied(file, "it is none")),
        Some(Err(_)) => Err(occupied(file, "this passphrase doesn't open it, so it may be anything")),
        None => Err(occupied(file, "it has a passphrase, so it may be anything")),
    }
}

fn warn_of_gaps(contents: &Contents, checkout: &Checkout, reporter: &Reporter<'_>) {
    if !checkout.is_repository {
        let unheld = problem("the lab is in no git repository, so the bundle holds every variable file");
        reporter.warn(unheld.hint("it holds no settings, roots or playbooks: copy those too, or commit and push them"));
    }
    for (file, _) in contents.outside.iter().filter(|(_, kind)| kind.is_state()) {
        let outside = problem("a state lies outside the lab, and is not in the bundle").at(file.display().to_string());
        reporter.warn(outside.hint("copy it yourself"));
    }
}
