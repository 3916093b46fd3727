//! What a state server may lack: an endpoint, a lock, or a login for those who read from it.

use super::bare::Bare;
use super::{Root, State};
use crate::error::{Kind, Result, problem};
use crate::event::{Problem, Verdict};

const LOGIN_VARIABLES: [&str; 4] =
    ["TF_HTTP_USERNAME", "TF_HTTP_PASSWORD", "TF_HTTP_CLIENT_CERTIFICATE_PEM", "TF_HTTP_CLIENT_PRIVATE_KEY_PEM"];
const MAKE_PRIVATE: &str = "on Gitea, make the user or organisation in the address private";

impl Root<'_> {
    /// To Terraform, a server that answers 404 to everything has an empty state.
    pub fn may_lack_endpoint(&self, state: &State) -> bool {
        self.backend.kind == "http" && state.id.lineage.is_empty()
    }

    /// With no lock to ask for, Terraform would find out only after making the VMs. Saving an empty state first
    /// finds out now.
    pub fn may_be_unwritable(&self, state: &State) -> bool {
        self.may_lack_endpoint(state) && !self.backend.config.contains_key("lock_address")
    }

    /// An S3 backend takes no lock unless it is told to.
    pub fn missing_lock(&self) -> Option<Problem> {
        let is_set = |key: &str| self.backend.config.get(key).is_some_and(|value| *value != false && value != "false");
        (self.backend.kind == "s3" && !is_set("use_lockfile") && !is_set("dynamodb_table")).then(|| {
            problem(format!("{} has no lock, so two machines could apply at once", self.backend.place()))
                .hint("set use_lockfile = true in the backend")
        })
    }

    /// Fails unless the server knows the lock's address. False where there is no way to ask.
    pub async fn prove_endpoint(&self) -> Result<bool> {
        if !self.backend.config.contains_key("lock_address") || self.computed_backend_keys().next().is_some() {
            return Ok(false);
        }
        match Bare::open(self, &self.backend, &[]).await?.try_lock().await {
            // A lock that another run holds is proof too.
            Err(error) if error.kind != Kind::Refused => Err(error),
            _ => Ok(true),
        }
    }

    /// Asks for the state as a stranger would. `state` is what this root reads there.
    pub async fn exposure(&self, state: &State) -> Result<(Verdict, Problem)> {
        let place = self.backend.place();
        let unchecked = |why: String| {
            let unchecked = problem(format!("whether {place} can be read without a login was not checked"));
            (Verdict::Skipped, unchecked.at(why))
        };
        let Some(stranger) = self.backend.for_stranger() else {
            return Ok(unchecked("its address has a query, which may be the login".into()));
        };
        let has_login = stranger.config.get("address") != self.backend.config.get("address")
            || self.backend.credentials().next().is_some()
            || LOGIN_VARIABLES.iter().any(|name| self.given(name).is_some());
        let pulled = async { State::parse(Bare::open(self, &stranger, &LOGIN_VARIABLES).await?.pull().await?) };
        let private = (Verdict::Ok, problem(format!("{place} can't be read without a login")));
        Ok(match pulled.await {
            Ok(seen) if !seen.id.lineage.is_empty() => {
                let open = problem(format!("anyone who reaches the server can read the state at {place}"));
                let hint = format!("{MAKE_PRIVATE}; then change the secrets that the state holds");
                // A server that takes no login at all, such as one on this machine, may be meant so.
                (if has_login { Verdict::Failed } else { Verdict::Warning }, open.hint(hint))
            }
            Ok(_) if state.id.lineage.is_empty() => {
                let open = problem(format!("{place} asks for no login, so anyone may be able to read a state there"));
                (Verdict::Warning, open.hint(MAKE_PRIVATE))
            }
            Ok(_) => private,
            Err(error) if super::diagnose::is_about_login(&error) => private,
            Err(error) => unchecked(error.unless_interrupted()?.to_string()),
        })
    }
}
