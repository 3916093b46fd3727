//! The shipped lab on a make-believe cluster: the stand-in provider for Terraform, and fakepve, which shows
//! the same guests, for baobab.

use std::io::{Read, Write};
use std::ops::{Deref, DerefMut};
use std::os::unix::net::UnixStream;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Lab, Process, repository};

pub const TOKEN: &str = "baobab@pve!test=6d61726b-6572-4000-8000-0000000000aa";
pub const MAIN_TF: &str = "terraform/environments/staging/main.tf";
pub const TFVARS: &str = "terraform/environments/staging/terraform.tfvars";
pub const SETTINGS: &str = "environments/staging/environment.yml";
const ENVIRONMENTS: [&str; 2] = ["staging", "production"];

/// Starts one of the repository's Python servers, which says where it listens in a line of JSON.
pub fn serve(lab: &Lab, python: &str, script: &str, args: &str) -> (Process, Value) {
    let mut server = lab.program(&format!("{python} {} {args}", repository().join(script).display())).spawn();
    server.wait_for("\"}");
    let said = serde_json::from_str(&server.so_far().stdout).unwrap();
    (server, said)
}

pub struct Cluster {
    _api: Process,
    pub url: String,
    lab: Lab,
}

impl Deref for Cluster {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        &self.lab
    }
}

impl DerefMut for Cluster {
    fn deref_mut(&mut self) -> &mut Lab {
        &mut self.lab
    }
}

impl Cluster {
    /// Both environments, set up as docs/proxmox.md says.
    pub fn new() -> Self {
        let mut lab = Lab::repository();
        lab.sh("mkdir ~/.ssh && ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519").ok();
        // Hashes of the real provider would refuse the stand-in.
        lab.sh("find terraform -name .terraform.lock.hcl -delete").ok();
        lab.write("../cluster/token", TOKEN);
        lab.set_env("TF_CLI_CONFIG_FILE", install_provider(&lab));
        // Making a certificate at each of the provider's many starts is slow.
        lab.set_env("TF_DISABLE_PLUGIN_TLS", "1");
        lab.set_env("STANDIN_DIR", lab.path("../cluster"));
        lab.set_env("TF_VAR_proxmox_api_token", TOKEN);

        let python = repository().join(".tools/venv/bin/python");
        let (api, said) = serve(&lab, python.to_str().unwrap(), "tests/servers/proxmox.py", "../cluster");
        let url = said["url"].as_str().unwrap().to_string();
        lab.write("pve-root-ca.pem", lab.read("../cluster/ca.pem"));
        for env in ENVIRONMENTS {
            let tfvars = format!("terraform/environments/{env}/terraform.tfvars");
            lab.write(&tfvars, lab.read(&format!("{tfvars}.example")));
            lab.edit(&tfvars, "https://pve.example:8006", &url);
            lab.edit(&format!("environments/{env}/environment.yml"), "# ca_file:", "ca_file:");
            lab.edit(&format!("environments/{env}/inventory/manual.yml"), "10.1.0.1\n", "127.0.0.1\n");
        }
        Self { _api: api, url, lab }
    }

    /// The same, but each VM is the local machine, and the only playbook is one that notes its hosts.
    pub fn quick() -> Self {
        let cluster = Self::new();
        cluster.remove("playbooks").recording_playbook("site");
        cluster
            .write("playbooks/group_vars/all.yml", "ansible_python_interpreter: \"{{ ansible_playbook_python }}\"\n");
        cluster.edit("baobab.yml", "accelerate: true", "accelerate: false");
        cluster.append("baobab.yml", "dns:\n  verify: false\n");
        for env in ENVIRONMENTS {
            let variables = format!("environments/{env}/inventory/group_vars/baobab_hosts.yml");
            cluster.write(&variables, "ansible_connection: local\n");
        }
        cluster
    }

    /// Makes an environment's VMs and inventory, at a third of the cost of `up`.
    pub fn make(&self, env: &str) {
        self.baobab(&format!("tf {env} --confirm={env} -- apply -auto-approve")).ok();
        self.baobab(&format!("inventory {env}")).ok();
        self.done();
    }

    /// Calls a method of `Cluster` in tests/servers/proxmox.py.
    #[track_caller]
    pub fn order(&self, order: Value) -> Value {
        let mut socket = UnixStream::connect(self.path("../cluster/orders")).unwrap();
        let mut answer = String::new();
        writeln!(socket, "{order}").and_then(|()| socket.read_to_string(&mut answer)).unwrap();
        assert!(!answer.is_empty(), "the server could not carry out {order}");
        serde_json::from_str(&answer).unwrap()
    }

    /// Has the provider fail `times` times. A failed create leaves a tainted VM behind.
    pub fn fail(&self, name: &str, operation: &str, times: u32, error: &str) {
        let fault = json!({ "name": name, "operation": operation, "times": times, "error": error, "leave": true });
        self.write("../cluster/faults.json", json!([fault]).to_string());
    }

    /// What the provider did since the last call, sorted: `["create app1", "create dns1 failed", …]`.
    pub fn done(&self) -> Vec<String> {
        let log = std::fs::read_to_string(self.path("../cluster/log.jsonl")).unwrap_or_default();
        self.write("../cluster/log.jsonl", "");
        let word = |line: &str| {
            let entry: Value = serde_json::from_str(line).unwrap();
            let words = ["operation", "name"].map(|key| entry[key].as_str().unwrap()).join(" ");
            if entry["error"].is_null() { words } else { words + " failed" }
        };
        let mut done: Vec<String> = log.lines().map(word).collect();
        done.sort();
        done
    }

    pub fn vm_ids(&self) -> Vec<u32> {
        let names = std::fs::read_dir(self.path("../cluster")).unwrap().map(|entry| entry.unwrap().file_name());
        let mut ids: Vec<u32> = names.filter_map(|name| name.to_str()?.strip_suffix(".json")?.parse().ok()).collect();
        ids.sort_unstable();
        ids
    }
}

/// Gives the path of a CLI configuration. Cargo needs the caller's environment, so this runs outside the lab.
fn install_provider(lab: &Lab) -> String {
    let installed =
        Command::new(repository().join("tests/provider/install")).arg(lab.path("../provider")).output().unwrap();
    assert!(installed.status.success(), "{}", String::from_utf8_lossy(&installed.stderr));
    String::from_utf8(installed.stdout).unwrap().trim().into()
}
