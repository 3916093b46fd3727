//! The keys of `baobab.yml` and `environment.yml`. The comments here become the JSON Schema's texts.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::{Error, MapAccess, Visitor, value::MapAccessDeserializer};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::scalars::{Flag, Text, Texts};

pub fn schema() -> String {
    let generator = schemars::generate::SchemaSettings::draft07().into_generator();
    format!("{:#}\n", generator.into_root_schema_for::<Settings>().to_value())
}

macro_rules! sections {
    ($($section:item)*) => {
        $(#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields, expecting = "a map of settings")]
        $section)*
    };
}

sections! {
    /// baobab's settings: baobab.yml, or an environment's environment.yml.
    pub struct Settings {
        /// The version of the settings' format: 1.
        pub version: Option<u32>,
        /// Ask before anything runs, and want the environment's name to destroy it.
        pub protected: Option<Flag>,
        /// The network's name. Environments with the same one may not share an address.
        pub network: Option<Text>,
        pub platform: Option<Platform>,
        pub terraform: Option<Terraform>,
        /// Defaults for both tools: TF_VAR_* and the inventory's all.vars.
        pub vars: Option<Map<String, Value>>,
        pub ssh: Option<Ssh>,
        pub vault: Option<Vault>,
        /// Environment variables, and where their values come from.
        pub secrets: Option<BTreeMap<String, SecretSource>>,
        /// Terraform roots, each with its own state. Default: terraform/environments/ENV.
        pub stacks: Option<BTreeMap<String, Stack>>,
        pub inventory: Option<Inventory>,
        pub ansible: Option<Ansible>,
        pub playbooks: Option<Playbooks>,
        pub dns: Option<Dns>,
        pub backup: Option<Backup>,
        /// By Ansible pattern: what must be true of each host that it matches.
        pub health: Option<BTreeMap<String, Vec<Check>>>,
        pub rehearsal: Option<Rehearsal>,
        pub hooks: Option<Hooks>,
    }

    /// Who can say what each machine is doing.
    pub struct Platform {
        pub kind: Option<PlatformKind>,
        /// Proxmox's URL. Default: the Terraform variable proxmox_endpoint, else PROXMOX_VE_ENDPOINT.
        pub endpoint: Option<String>,
        /// The cluster's CA certificate, in PEM form.
        pub ca_file: Option<String>,
        /// The environment variable that holds the API token. Default: TF_VAR_proxmox_api_token.
        pub token_env: Option<String>,
        /// Seconds to wait for an answer of the API. Default: 15.
        pub timeout: Option<u32>,
        /// Guests that drift passes over: names, ids or patterns with *.
        pub ignore: Option<Texts>,
    }

    pub struct Terraform {
        /// terraform, tofu, terragrunt, or a path. Default: terraform, else tofu.
        pub binary: Option<String>,
    }

    /// How generated hosts are reached.
    pub struct Ssh {
        pub user: Option<String>,
        /// The private key. Its public half goes to Terraform as ssh_public_key.
        pub key: Option<String>,
        /// Make the key if it is missing.
        pub generate: Option<Flag>,
        /// Seconds to wait for a new or restarted host. Default: 300.
        pub timeout: Option<u32>,
    }

    pub struct Vault {
        /// The Ansible Vault file that secrets are read from.
        pub file: Option<String>,
        /// A file with the password, or a program that prints it.
        pub password_file: Option<String>,
    }

    pub struct Stack {
        /// The Terraform root.
        pub dir: Option<String>,
        /// destroy leaves this stack, and those that it depends on.
        pub keep: Option<Flag>,
        /// Variables from other stacks' outputs, as variable: stack.output.
        pub inputs: Option<BTreeMap<String, String>>,
        /// Stacks that are applied first.
        pub depends_on: Option<Texts>,
        /// Variables for this stack alone. They beat the environment's vars.
        pub vars: Option<Map<String, Value>>,
        /// Each as -var-file. One that sops has encrypted is decrypted for the run.
        pub var_files: Option<Texts>,
        /// Backend settings, as for -backend-config.
        pub backend: Option<BTreeMap<String, Text>>,
        /// false if the stack has no hosts, or the shape of its output.
        pub hosts: Option<Hosts>,
    }

    pub struct Shape {
        /// The output that lists hosts, or several of one shape. Default: vms.
        pub output: Option<Texts>,
        /// The key of a host's address; a dotted path goes deeper. Default: ip.
        pub ip: Option<String>,
        /// The key of a host's name. Default: the entry's own key.
        pub name: Option<String>,
        /// The key of a host's groups. Default: groups.
        pub groups: Option<String>,
        /// Guests that are not called as their hosts are, as host: the guest's name or address.
        pub guests: Option<BTreeMap<String, Text>>,
    }

    pub struct Inventory {
        /// The inventory's folder, or with generate: false also a file.
        pub dir: Option<String>,
        /// false: use the inventory as it is. Default: true, unless sources or output is set.
        pub generate: Option<Flag>,
        /// What Ansible's -i gets, in order.
        pub sources: Option<Texts>,
        /// A Terraform output whose text is the inventory, as NAME or STACK.NAME.
        pub output: Option<String>,
    }

    pub struct Ansible {
        /// Where Ansible runs, and so finds its ansible.cfg. Default: the lab's root.
        pub dir: Option<String>,
        /// Each as Ansible's -e: @FILE, or name=value.
        pub extra_vars: Option<Texts>,
        /// Galaxy's requirements files. What they list is installed for this lab alone, when they change.
        pub requirements: Option<Texts>,
        /// Use Mitogen where it is installed, and gather facts once a playbook.
        pub accelerate: Option<Flag>,
        /// More files and folders whose change makes up --changed take every host.
        pub watch: Option<Texts>,
    }

    /// Each step's playbooks. Default: playbooks/STEP.yml.
    pub struct Playbooks {
        pub prepare: Option<Texts>,
        pub bootstrap: Option<Texts>,
        pub site: Option<Texts>,
        pub teardown: Option<Texts>,
    }

    pub struct Dns {
        pub zone: Option<String>,
        /// The group that serves the zones. Default: dns.
        pub servers: Option<String>,
        /// The networks that get reverse zones. Default: the /24 and /64 of generated hosts.
        pub networks: Option<Texts>,
        /// Ask each server at the end of a run. Default: true.
        pub verify: Option<Flag>,
        /// Seconds for which records may be cached. Default: 300.
        pub ttl: Option<u32>,
        pub records: Option<Vec<Record>>,
    }

    pub struct Backup {
        /// Where backups go: a storage of Proxmox's, or any word in the sandbox.
        pub storage: Option<Text>,
        /// Back up a machine before it or one of its disks is lost. Default: true.
        pub before_loss: Option<Flag>,
        /// A newest backup that is older is a finding of doctor and drift, as 36h or 8d.
        pub max_age: Option<Text>,
    }

    /// What a rehearsal may reach.
    pub struct Rehearsal {
        /// Servers besides the package mirror, as github.com, *.docker.io or git.example:3000.
        pub allow: Option<Texts>,
        /// A mirror of Debian, as an http:// URL. Default: Debian's own.
        pub mirror: Option<Text>,
    }

    /// One of http, unit, command and tcp.
    pub struct Check {
        /// A URL that answers with a status below 400, asked on the host.
        pub http: Option<String>,
        /// A systemd unit that is active.
        pub unit: Option<Text>,
        /// A command that exits with 0 on the host: a list of words, or one line for the shell.
        pub command: Option<Texts>,
        /// A port that takes a connection from another host.
        pub tcp: Option<Text>,
        /// With tcp: a pattern for the hosts that ask. Default: those of the site playbook.
        pub from: Option<Text>,
        /// Seconds for which it is tried again. Default: 60.
        pub wait: Option<u32>,
    }

    /// Commands, each a list of words, run without a shell in the lab's root.
    pub struct Hooks {
        pub before_up: Option<Vec<Vec<Text>>>,
        pub after_apply: Option<Vec<Vec<Text>>>,
        pub after_up: Option<Vec<Vec<Text>>>,
        pub on_failure: Option<Vec<Vec<Text>>>,
        pub before_destroy: Option<Vec<Vec<Text>>>,
        pub after_destroy: Option<Vec<Vec<Text>>>,
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a record with name, type and value")]
pub struct Record {
    /// A name in the zone, or @ for the zone itself.
    pub name: Text,
    /// A, AAAA, CNAME, NS, MX, TXT, SRV or CAA.
    #[serde(rename = "type")]
    pub kind: String,
    pub value: Text,
    pub ttl: Option<u32>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PlatformKind {
    Proxmox,
    Sandbox,
    #[default]
    None,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase", deny_unknown_fields, expecting = "one of env, command and vault")]
pub enum SecretSource {
    /// Another environment variable.
    Env(String),
    /// A command, as a list of words, that prints the secret.
    Command(#[serde(deserialize_with = "words")] Vec<String>),
    /// A variable in vault.file.
    Vault(String),
}

fn words<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Ok(Vec::<Text>::deserialize(deserializer)?.into_iter().map(|word| word.0).collect())
}

#[derive(Debug, Clone, JsonSchema)]
#[serde(untagged)]
pub enum Hosts {
    Any(bool),
    Shaped(Shape),
}

/// Written out, since an untagged enum would hide which key of the shape is wrong.
impl<'de> Deserialize<'de> for Hosts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;
        impl<'de> Visitor<'de> for Either {
            type Value = Hosts;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("false, or a map with output, ip, name, groups or guests")
            }

            fn visit_bool<E>(self, any: bool) -> Result<Hosts, E> {
                Ok(Hosts::Any(any))
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<Hosts, E> {
                Flag::deserialize(Value::from(text)).map(|flag| Hosts::Any(flag.0)).map_err(E::custom)
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Hosts, A::Error> {
                Shape::deserialize(MapAccessDeserializer::new(map)).map(Hosts::Shaped)
            }
        }
        deserializer.deserialize_any(Either)
    }
}
