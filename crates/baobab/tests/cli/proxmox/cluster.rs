//! The shipped lab on the test API of tests/proxmox, with the real provider.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::ops::{Deref, DerefMut};
use std::os::unix::net::UnixStream;

use serde_json::{Value, json};

use crate::harness::{Lab, Process, Signal, repository};

pub const TOKEN: &str = "baobab@pve!lab=6d61726b-6572-4000-8000-0000000000aa";
pub const MAIN_TF: &str = "terraform/environments/staging/main.tf";
pub const TFVARS: &str = "terraform/environments/staging/terraform.tfvars";
pub const SETTINGS: &str = "environments/staging/environment.yml";
const ENVIRONMENTS: [&str; 2] = ["staging", "production"];

/// Starts one of the repository's Python servers, which says where it listens in a line of JSON.
pub fn serve(lab: &Lab, python: &str, script: &str, args: &str) -> (Process, Value) {
    first_line(lab.program(&format!("{python} {} {args}", repository().join(script).display())).spawn())
}

fn first_line(mut server: Process) -> (Process, Value) {
    server.wait_for("\"}");
    let said = serde_json::from_str(&server.so_far().stdout).unwrap();
    (server, said)
}

pub struct Cluster {
    api: Option<Process>,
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
    /// A lab of any kind, with the provider and the API's token.
    pub fn beside(lab: Lab) -> Self {
        Self::start(lab, "")
    }

    /// The shipped lab, set up as docs/proxmox.md says. `guests` stands something in for each VM that starts.
    pub fn new(guests: Option<&str>) -> Self {
        let mut lab = Lab::repository();
        if let Some(script) = guests {
            let program = lab.script("../guests", script).path("../guests");
            lab.set_env("PROXMOX_GUESTS", program);
        }
        let cluster = Self::start(lab, ".");
        cluster.order(json!(["add_template", 9013]));
        for env in ENVIRONMENTS {
            cluster.edit(&format!("environments/{env}/inventory/manual.yml"), "10.1.0.1\n", "127.0.0.1\n");
        }
        cluster
    }

    fn start(mut lab: Lab, shipped: &str) -> Self {
        let (python, modules) = (repository().join(".tools/venv/bin/python"), repository());
        let command = format!("{} -B -m tests.proxmox ../cluster {shipped}", python.display());
        let (api, said) = first_line(lab.program(&command).env("PYTHONPATH", modules).spawn());
        for (name, value) in said.as_object().unwrap() {
            lab.set_env(name, value.as_str().unwrap());
        }
        Self { api: Some(api), url: said["PROXMOX_URL"].as_str().unwrap().into(), lab }
    }

    /// The same, but each VM is the local machine, and the only playbook is one that notes its hosts.
    pub fn quick() -> Self {
        Self::new(None).with_local_hosts()
    }

    pub fn with_local_hosts(self) -> Self {
        self.remove("playbooks").recording_playbook("site");
        self.write("playbooks/group_vars/all.yml", "ansible_python_interpreter: \"{{ ansible_playbook_python }}\"\n");
        self.edit("baobab.yml", "accelerate: true", "accelerate: false");
        // No web server runs here.
        self.edit("baobab.yml", "health:\n  web:\n    - { http: \"http://localhost/\" }\n    - { tcp: 80 }\n", "");
        self.append("baobab.yml", "dns:\n  verify: false\n");
        for env in ENVIRONMENTS {
            let variables = format!("environments/{env}/inventory/group_vars/baobab_hosts.yml");
            self.write(&variables, "ansible_connection: local\n");
        }
        self
    }

    /// Makes an environment's VMs and inventory, at a third of the cost of `up`.
    pub fn make(&self, env: &str) {
        self.baobab(&format!("tf {env} --confirm={env} -- apply -auto-approve")).ok();
        self.baobab(&format!("inventory {env}")).ok();
        self.done();
    }

    /// Calls a method in tests/proxmox/orders.py.
    #[track_caller]
    pub fn order(&self, order: Value) -> Value {
        let mut socket = UnixStream::connect(self.path("../cluster/orders")).unwrap();
        let mut answer = String::new();
        writeln!(socket, "{order}").and_then(|()| socket.read_to_string(&mut answer)).unwrap();
        assert!(!answer.is_empty(), "the server could not carry out {order}");
        serde_json::from_str(&answer).unwrap()
    }

    /// Has the next `times` requests for a path that ends so get this error.
    pub fn fail(&self, method: &str, path: &str, times: u32, error: &str) {
        self.order(json!(["fail", method, path, 500, error, false, null, times]));
    }

    /// What the token was used for since the last call, by guest: `["app1: shutdown, start failed", …]`.
    /// A configuration that was set is left out where anything else happened.
    pub fn done(&self) -> Vec<String> {
        let mut by_guest: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for request in self.order(json!(["sent"])).as_array().unwrap() {
            let [guest, word] = ["guest", "word"].map(|key| request[key].as_str().unwrap().to_string());
            by_guest.entry(guest).or_default().push(if request["failed"] == true { word + " failed" } else { word });
        }
        let line = |(guest, mut words): (String, Vec<String>)| {
            words.retain(|word| word != "config");
            format!("{guest}: {}", if words.is_empty() { "config".into() } else { words.join(", ") })
        };
        by_guest.into_iter().map(line).collect()
    }

    /// Its node, power, snapshots and config.
    pub fn guest(&self, id: u32) -> Value {
        self.order(json!(["guests"]))[id.to_string()].take()
    }

    pub fn vm_ids(&self) -> Vec<u32> {
        let guests: BTreeMap<u32, Value> = serde_json::from_value(self.order(json!(["guests"]))).unwrap();
        guests.into_keys().collect()
    }
}

impl Drop for Cluster {
    /// The server removes what stands in for its VMs as it ends.
    fn drop(&mut self) {
        if let Some(mut api) = self.api.take() {
            api.signal(Signal::SIGTERM);
            api.wait();
        }
    }
}
