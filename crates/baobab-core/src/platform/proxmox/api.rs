//! Calls to Proxmox's HTTP API, over verified TLS.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use ureq::http::StatusCode;
use ureq::tls::{PemItem, RootCerts, TlsConfig};

use super::tasks::Task;
use crate::config::Environment;
use crate::error::{Error, Result, problem};
use crate::machine::proxmox::{DEAD_ENDPOINT, ID_IS_TAKEN, advise};
use crate::process::Runner;
use crate::terraform::Source;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub fn escaped(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

fn is_token(text: &str) -> bool {
    let (name, secret) = text.split_once('=').unwrap_or_default();
    let is_name = name.split_once('@').is_some_and(|(_, rest)| rest.contains('!'));
    is_name && !secret.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())
}

pub struct Api<'a> {
    pub runner: &'a Runner<'a>,
    agent: ureq::Agent,
    pub endpoint: String,
    token: SecretString,
}

/// The API's address, as the settings or Terraform have it.
pub fn endpoint(env: &Environment) -> Option<Value> {
    let in_files = || env.stacks.iter().find_map(|stack| Some(Source::assigned(stack)?.remove("proxmox_endpoint")?.0));
    let in_environment = |name: &str| std::env::var(name).ok().map(Value::from);
    let variable = || {
        env.stacks
            .iter()
            .find_map(|stack| stack.vars.get("proxmox_endpoint").cloned())
            .or_else(in_files)
            .or_else(|| in_environment("TF_VAR_proxmox_endpoint"))
            .or_else(|| env.vars.get("proxmox_endpoint").cloned())
    };
    env.platform.endpoint.clone().map(Value::from).or_else(variable).or_else(|| in_environment("PROXMOX_VE_ENDPOINT"))
}

impl<'a> Api<'a> {
    pub fn new(env: &Environment, runner: &'a Runner<'a>, token: Option<String>) -> Result<Self> {
        let settings = &env.platform;
        let endpoint = endpoint(env);
        let Some(endpoint) =
            endpoint.as_ref().and_then(Value::as_str).filter(|endpoint| endpoint.starts_with("https://"))
        else {
            let hint = "set proxmox_endpoint in terraform.tfvars, or platform.endpoint, to https://NODE:8006";
            return Err(problem("there is no https address for Proxmox's API").hint(hint).into());
        };
        let token = token.ok_or_else(|| {
            problem("there is no token for Proxmox's API")
                .hint(format!("export {}=USER@REALM!ID=SECRET, or name it under secrets", settings.token_env))
        })?;
        if !is_token(&token) {
            let hint = "give it as USER@REALM!ID=SECRET, on one line and with no PVEAPIToken= before it";
            return Err(problem("the token for Proxmox's API is malformed").hint(hint).into());
        }
        let roots = match &settings.ca_file {
            None => RootCerts::PlatformVerifier,
            Some(file) => {
                let pem = fs_err::read(file)?;
                let items = ureq::tls::parse_pem(&pem).filter_map(std::result::Result::ok);
                let certificates: Vec<_> = items
                    .filter_map(|item| if let PemItem::Certificate(one) = item { Some(one) } else { None })
                    .collect();
                if certificates.is_empty() {
                    let empty = problem(format!("{} holds no certificate", env.lab.show(file)));
                    return Err(empty.hint("copy /etc/pve/pve-root-ca.pem from a node").into());
                }
                RootCerts::new_with_certs(&certificates)
            }
        };
        let config = ureq::Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(roots).build())
            .timeout_global(Some(settings.timeout))
            .http_status_as_error(false)
            .max_redirects(0);
        let endpoint = endpoint.trim_end_matches('/').trim_end_matches("/api2/json").into();
        Ok(Self { runner, agent: config.build().into(), endpoint, token: token.into() })
    }

    pub fn provider_variables(&self) -> BTreeMap<&'static str, String> {
        let token = self.token.expose_secret().into();
        [("PROXMOX_VE_ENDPOINT", self.endpoint.clone()), (super::TOKEN_VARIABLE, token)].into()
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        self.call("GET", path, &[]).await
    }

    pub async fn list(&self, path: &str) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.get(path).await?)?)
    }

    /// Whether any guest has this id, even one that the token can't see.
    pub async fn id_is_taken(&self, id: &str) -> Result<bool> {
        let path = format!("/cluster/nextid?vmid={}", escaped(id));
        match self.exchange("GET", &path, &[]).await? {
            (status, _) if status.is_success() => Ok(false),
            (_, body) if body["errors"]["vmid"].as_str().is_some_and(|why| why.contains(ID_IS_TAKEN)) => Ok(true),
            (status, body) => Err(refusal("GET", &path, status, &body)),
        }
    }

    pub async fn call(&self, method: &'static str, path: &str, form: &[(&str, &str)]) -> Result<Value> {
        match self.exchange(method, path, form).await? {
            (status, mut body) if status.is_success() && body.is_object() => Ok(body["data"].take()),
            (status, body) => Err(refusal(method, path, status, &body)),
        }
    }

    async fn exchange(&self, method: &'static str, path: &str, form: &[(&str, &str)]) -> Result<(StatusCode, Value)> {
        let (agent, url) = (self.agent.clone(), format!("{}/api2/json{path}", self.endpoint));
        let authorization = format!("PVEAPIToken={}", self.token.expose_secret());
        let form: Vec<(String, String)> =
            form.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        let exchange = tokio::task::spawn_blocking(move || {
            let mut response = match method {
                "POST" => agent.post(url).header("Authorization", authorization).send_form(form),
                "PUT" => agent.put(url).header("Authorization", authorization).send_form(form),
                "DELETE" => agent.delete(url).header("Authorization", authorization).call(),
                _ => agent.get(url).header("Authorization", authorization).call(),
            }?;
            Ok::<_, ureq::Error>((response.status(), response.body_mut().read_to_vec()?))
        });
        let reply = tokio::select! {
            reply = exchange => reply.expect("a request doesn't panic"),
            () = self.runner.reporter.interrupt.raised() => return Err(Error::interrupted()),
        };
        let (status, body) = reply.map_err(|error| self.unreachable(&error))?;
        Ok((status, serde_json::from_slice(&body).unwrap_or_default()))
    }

    fn unreachable(&self, error: &ureq::Error) -> Error {
        let failed = |what: &str| problem(format!("Proxmox at {} {what}", self.endpoint)).at(error.to_string());
        match error {
            ureq::Error::Timeout(_) => failed("did not answer in time")
                .hint(format!("{DEAD_ENDPOINT}; for a slow one, raise platform.timeout"))
                .into(),
            _ if error.to_string().contains("certificate") => {
                advise(failed("has a certificate that is not trusted").into())
            }
            _ => failed("can't be reached").hint(DEAD_ENDPOINT).into(),
        }
    }

    /// Starts a task, and gives its id.
    pub async fn begin(&self, method: &'static str, path: &str, form: &[(&str, &str)]) -> Result<String> {
        match self.call(method, path, form).await?.as_str() {
            Some(id) if id.starts_with("UPID:") => Ok(id.into()),
            _ => Err(problem(format!("Proxmox started no task for {method} {path}")).into()),
        }
    }

    /// Starts a task, and waits for its end.
    pub async fn task(&self, method: &'static str, path: &str, form: &[(&str, &str)]) -> Result<()> {
        Task::new(self, &self.begin(method, path, form).await?).wait().await
    }

    /// The same with no limit, for one that copies disks.
    pub async fn long_task(&self, method: &'static str, path: &str, form: &[(&str, &str)]) -> Result<()> {
        Task::new(self, &self.begin(method, path, form).await?).follow(&|_| {}).await
    }

    /// Waits for the task that an answer names, if it names one.
    pub async fn finish(&self, answer: &Value) -> Result<()> {
        match answer.as_str() {
            Some(id) => Task::new(self, id).follow(&|_| {}).await,
            None => Ok(()),
        }
    }
}

fn refusal(method: &str, path: &str, status: StatusCode, body: &Value) -> Error {
    let node = path.strip_prefix("/nodes/").and_then(|rest| rest.split('/').next());
    let refused = match (status.as_u16(), node) {
        (401, _) => problem("Proxmox refused the token (401)")
            .hint("it has the form USER@REALM!ID=SECRET; check that it exists and has not expired"),
        (403, _) => problem("the token lacks a privilege (403)")
            .hint("grant it to both the token and its user; `baobab doctor` lists what is missing"),
        // These are the proxy's own, for a request that it could not pass on.
        (code @ 595..=599, Some(node)) => {
            problem(format!("the node {node} does not answer ({code})")).hint("bring it back, and run this again")
        }
        _ => problem(format!("Proxmox answered {status}")),
    };
    let errors = body["errors"].as_object().into_iter().flatten().map(|(name, text)| format!("{name}: {text}"));
    advise(refused.at(format!("{method} {path}")).with(body["message"].as_str().map(str::trim)).with(errors).into())
}
