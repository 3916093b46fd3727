//! Scripts on hosts, by the connections and with the passwords that Ansible has for them.

use std::collections::BTreeMap;

use super::Session;
use crate::ansible::Survey;
use crate::error::{Result, problem};
use crate::process::Cmd;
use crate::ssh::{Account, Answer, Call, Connection, Login, Ssh};

#[derive(Clone, Copy)]
pub struct Remote<'a> {
    pub session: &'a Session<'a>,
    pub ssh: &'a Ssh<'a>,
    pub survey: &'a Survey,
}

impl Remote<'_> {
    pub async fn call(&self, host: &str, call: Call<'_>) -> Result<Answer> {
        let way = self.way(host)?;
        self.ssh.call(host, way, &call, &self.login(host, way, call.account).await?).await
    }

    /// For a script whose output is followed as it comes.
    pub async fn cmd(&self, host: &str, call: Call<'_>) -> Result<Cmd> {
        let way = self.way(host)?;
        self.ssh.calling(host, way, &call, &self.login(host, way, call.account).await?, &[])
    }

    fn way(&self, host: &str) -> Result<&Connection> {
        let found = self.survey.hosts.get(host).map(|host| &host.connection);
        found.ok_or_else(|| problem(format!("{} has no host {host}", self.session.env.name)).into())
    }

    /// Passwords are in no cache, so they are only looked for where one is needed.
    async fn login(&self, host: &str, way: &Connection, account: Account) -> Result<Login> {
        let (session, passwords) = (self.session, &self.session.secrets.passwords);
        let wants_sudo = account != Account::Own && (way.sudo_password || passwords.has_one_for_sudo(&session.env));
        if !way.password && !wants_sudo {
            return Ok(Login::default());
        }
        let by_variables = session.logins.get_or_try_init(|| self.by_variables()).await?;
        let own = by_variables.get(host).cloned().unwrap_or_default();
        let general = passwords.for_every_host(&session.env, &session.runner).await?;
        Ok(Login { ssh: own.ssh.or(general.ssh), sudo: own.sudo.or(general.sudo) })
    }

    async fn by_variables(&self) -> Result<BTreeMap<String, Login>> {
        let logins = self.session.ansible().await?.logins().await?;
        let all = logins.values().flat_map(|login| [&login.ssh, &login.sudo]).flatten();
        self.session.reporter.redactor.borrow_mut().add(all.map(String::as_str));
        Ok(logins)
    }
}
