//! Passphrases and keys, as people give them. No message repeats what may be a secret.

use std::io::Read;
use std::path::{Path, PathBuf};

use age::armor::ArmoredReader;
use age::{Decryptor, Identity, IdentityFile, Recipient};
use secrecy::{ExposeSecret, SecretString};

use crate::error::{Result, problem};
use crate::files;
use crate::process::BUNDLE_PASSPHRASE as VARIABLE;
use crate::reporter::Reporter;

pub const MOST_RECIPIENTS: usize = 32;
/// scrypt takes 2^N KiB. age's own default follows the machine's speed, and a slower one might refuse it.
const WORK: u8 = 18;
pub const MOST_WORK: u8 = 20;
const LONGEST_KEY_FILE: u64 = 64 << 10;

pub fn locking(passphrase: SecretString) -> Box<dyn Recipient> {
    let mut recipient = age::scrypt::Recipient::new(passphrase);
    recipient.set_work_factor(WORK);
    Box::new(recipient)
}

pub fn unlocking(passphrase: SecretString) -> Box<dyn Identity> {
    let mut identity = age::scrypt::Identity::new(passphrase);
    identity.set_max_work_factor(MOST_WORK);
    Box::new(identity)
}

fn given() -> Result<Option<SecretString>> {
    let Some(value) = std::env::var_os(VARIABLE).filter(|value| !value.is_empty()) else { return Ok(None) };
    Ok(Some(value.into_string().map_err(|_| problem(format!("{VARIABLE} is not UTF-8 text")))?.into()))
}

async fn ask(reporter: &Reporter<'_>, question: &str, otherwise: &str) -> Result<SecretString> {
    match reporter.ask(question.into(), true).await? {
        None => Err(problem("a passphrase is needed, and there is no terminal to ask on").hint(otherwise).into()),
        Some(answer) if answer.is_empty() => Err(problem("the passphrase is empty").into()),
        Some(answer) => Ok(answer.into()),
    }
}

pub async fn new_passphrase(reporter: &Reporter<'_>) -> Result<SecretString> {
    if let Some(passphrase) = given()? {
        return Ok(passphrase);
    }
    let otherwise = format!("set {VARIABLE}, or name a public key with --recipient");
    let first = ask(reporter, "Passphrase for the bundle:", &otherwise).await?;
    if ask(reporter, "The same again:", &otherwise).await?.expose_secret() != first.expose_secret() {
        return Err(problem("the two passphrases differ").hint("run this again; nothing was written").into());
    }
    Ok(first)
}

pub async fn passphrase(reporter: &Reporter<'_>) -> Result<SecretString> {
    match given()? {
        Some(passphrase) => Ok(passphrase),
        None => ask(reporter, "Passphrase of the bundle:", &format!("set {VARIABLE}")).await,
    }
}

fn is_private(text: &str) -> bool {
    text.contains("AGE-SECRET-KEY-") || text.contains("PRIVATE KEY")
}

fn read_key_file(file: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    fs_err::File::open(file)?.take(LONGEST_KEY_FILE + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > LONGEST_KEY_FILE {
        return Err(problem(format!("{} is too long to be a file of keys", file.display())).into());
    }
    Ok(bytes)
}

#[expect(deprecated, reason = "age prefers its post-quantum keys, but these are the ones that people have")]
fn recipient(text: &str) -> Option<Box<dyn Recipient>> {
    fn parsed<R: Recipient + std::str::FromStr + 'static>(text: &str) -> Option<Box<dyn Recipient>> {
        Some(Box::new(text.parse::<R>().ok()?))
    }
    parsed::<age::x25519::Recipient>(text)
        .or_else(|| parsed::<age::pq::Recipient>(text))
        .or_else(|| parsed::<age::ssh::Recipient>(text))
}

/// Each of `typed` is a public key or a file of them.
pub fn recipients(typed: &[String], find: impl Fn(&Path) -> Result<PathBuf>) -> Result<Vec<Box<dyn Recipient>>> {
    const KINDS: &str = "a recipient is age1…, ssh-ed25519 … or ssh-rsa … of 2048 bits or more, or a file of those";
    const HALVES: &str = "give its public half: the .pub file, or what `age-keygen -y` prints";
    let mut all = Vec::new();
    for word in typed {
        if is_private(word) {
            return Err(problem("--recipient was given a private key").hint(HALVES).into());
        }
        if let Some(key) = recipient(word.trim()) {
            all.push(key);
            continue;
        }
        let file = find(Path::new(word))?;
        if !file.exists() {
            return Err(problem(format!("{word} is neither a public key nor a file")).hint(KINDS).into());
        }
        let bytes = read_key_file(&file)?;
        let text = String::from_utf8_lossy(&bytes);
        if is_private(&text) {
            return Err(problem(format!("{word} is a private key")).hint(HALVES).into());
        }
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
        let keys: Vec<_> = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')).collect();
        if keys.is_empty() {
            return Err(problem(format!("{word} holds no key")).hint(KINDS).into());
        }
        for (line, number) in keys {
            let unusable = || problem(format!("line {number} of {word} is no key that age can use")).hint(KINDS);
            all.push(recipient(line).ok_or_else(unusable)?);
        }
    }
    if all.len() > MOST_RECIPIENTS {
        return Err(problem(format!("a bundle has at most {MOST_RECIPIENTS} recipients")).refusal());
    }
    Ok(all)
}

/// The keys in an age or SSH key file, which may have a passphrase of its own.
pub async fn identities(file: &Path, reporter: &Reporter<'_>) -> Result<Vec<Box<dyn Identity>>> {
    if is_private(&file.to_string_lossy()) {
        return Err(problem("--identity takes a file, and was given the key itself").into());
    }
    let (mut bytes, shown) = (read_key_file(file)?, file.display());
    let own_passphrase = async || {
        let question = format!("Passphrase of {}:", files::name_of(file));
        ask(reporter, &question, &format!("{shown} has one of its own; use a terminal, or a key with none")).await
    };
    let stays_shut = || problem(format!("that passphrase doesn't open {shown}"));
    let unusable = || {
        problem(format!("{shown} is no private key that age can use"))
            .hint("give what age-keygen wrote, or an SSH key of the type ed25519 or rsa, without .pub")
    };
    let text = String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').trim().replace("\r\n", "\n") + "\n";
    match age::ssh::Identity::from_buffer(text.as_bytes(), None) {
        Ok(key @ age::ssh::Identity::Unencrypted(_)) => return Ok(vec![Box::new(key)]),
        Ok(age::ssh::Identity::Encrypted(key)) => {
            let key = key.decrypt(own_passphrase().await?).map_err(|_| stays_shut())?;
            return Ok(vec![Box::new(age::ssh::Identity::from(key))]);
        }
        Ok(age::ssh::Identity::Unsupported(_)) => return Err(unusable().into()),
        Err(_) => {}
    }
    let sealed = std::mem::replace(&mut bytes, text.into_bytes());
    if let Some(sealed) = Decryptor::new_buffered(ArmoredReader::new(&sealed[..])).ok().filter(Decryptor::is_scrypt) {
        let identity = unlocking(own_passphrase().await?);
        bytes.clear();
        sealed.decrypt(std::iter::once(&*identity)).map_err(|_| stays_shut())?.read_to_end(&mut bytes)?;
    }
    let keys = IdentityFile::from_buffer(&bytes[..]).ok().and_then(|keys| keys.into_identities().ok());
    let keys = keys.filter(|keys| !keys.is_empty()).ok_or_else(unusable)?;
    Ok(keys.into_iter().map(|key| key as Box<dyn Identity>).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recipients_are_read_as_editors_save_them_and_no_error_shows_a_private_key() {
        let identity = age::pq::Identity::generate();
        let (public, private) = (identity.to_public().to_string(), identity.to_string().expose_secret().to_string());
        let folder = tempfile::tempdir().unwrap();
        let read = |word: &str, text: &str| {
            fs_err::write(folder.path().join("keys"), text).unwrap();
            let found = recipients(&[word.into()], |typed| Ok(folder.path().join(typed)));
            found.map_or_else(|error| error.words(), |keys| keys.len().to_string())
        };
        let table = [
            (&*public, String::new(), "1"),
            ("keys", format!("\u{feff}# mine\r\n {public} \r\n\r\n{public}"), "2"),
            ("keys", format!("{public}\necdsa-sha2-nistp256 AAAA\n"), "line 2 of keys is no key that age can use"),
            ("keys", "# none\n".into(), "keys holds no key"),
            ("keys", format!("# public key: {public}\n{private}\n"), "keys is a private key"),
            ("keys", "x".repeat(1 << 20), "too long to be a file of keys"),
            (&*private, String::new(), "--recipient was given a private key"),
            ("age1typo", String::new(), "age1typo is neither a public key nor a file"),
        ];
        for (word, text, expected) in table {
            let said = read(word, &text);
            assert!(said.ends_with(expected), "{said}");
        }
    }
}
