//! The shipped sandbox, with its real containers, sshd, firewall and BIND. Booting is dear, so one lab lives
//! through everything.

use serde_json::Value;

use crate::harness::{Lab, Run};

const MAIN_TF: &str = "terraform/environments/sandbox/main.tf";
const PODMAN: &str = "podman --runtime runc";

struct Sandbox {
    lab: Lab,
    /// Terraform's `vms` output.
    vms: Value,
}

#[test]
fn the_sandbox_lives_from_up_to_destroy() {
    let mut lab = Lab::repository();
    lab.finally("baobab destroy sandbox --confirm");
    lab.baobab("up sandbox --yes").ok().says("[verify DNS] done").lacks("running without Mitogen");
    let mut sandbox = Sandbox { lab, vms: Value::Null };
    sandbox.read_vms();
    sandbox.names_resolve_and_the_page_is_served();
    sandbox.a_second_up_changes_nothing();
    sandbox.a_new_host_alone_is_bootstrapped();
    sandbox.replaced_and_missing_hosts_come_back_with_their_new_keys();
    sandbox.drift_names_four_kinds_and_up_mends_three();
    sandbox.changed_does_what_a_full_run_would();
    sandbox.a_broken_host_is_rolled_back();
    sandbox.a_trusted_interface_passes_the_firewall();
    sandbox.the_labs_resolvers_get_its_zones_and_other_resolvers_every_name();
    sandbox.a_key_that_would_lock_out_is_put_back();
    sandbox.destroy_leaves_nothing();
}

/// The hosts on which a step finished.
fn ran(run: &Run, step: &str) -> Vec<String> {
    let done = run.all("host").into_iter().filter(|event| event["step"] == step && event["state"] == "done");
    done.map(|event| event["host"].as_str().unwrap().into()).collect()
}

impl Sandbox {
    fn read_vms(&mut self) {
        self.vms = serde_json::from_str(&self.lab.baobab("tf sandbox -- output -json vms").ok().stdout).unwrap();
    }

    fn fact(&self, host: &str, pointer: &str) -> &str {
        self.vms[host].pointer(pointer).and_then(Value::as_str).unwrap()
    }

    fn dig(&self, server: &str, question: &str) -> String {
        let (address, port) = self.fact(server, "/vars/baobab_dns_endpoint").split_once(':').unwrap();
        self.lab.sh(&format!("dig +short @{address} -p {port} {question}")).ok().stdout.trim().into()
    }

    fn on(&self, host: &str, script: &str) -> Run {
        self.lab.call(&format!("ssh sandbox {host} --")).arg(script).run()
    }

    fn podman(&self, args: &str) -> Run {
        self.lab.sh(&format!("{PODMAN} {args}")).ok()
    }

    fn page(&self) -> String {
        self.lab.sh(&format!("curl -sf http://{}", self.fact("app1", "/vars/sandbox_http_endpoint"))).ok().stdout
    }

    fn names_resolve_and_the_page_is_served(&self) {
        let ip = self.fact("app1", "/ip");
        for server in ["dns1", "dns2"] {
            assert_eq!(self.dig(server, "app1.sandbox.lab.example"), ip);
            assert_eq!(self.dig(server, &format!("-x {ip}")), "app1.sandbox.lab.example.");
        }
        let fetch = "import urllib.request as r; print(r.urlopen('http://wiki.sandbox.lab.example').read())";
        self.on("app1", &format!("python3 -c \"{fetch}\"")).ok().says("put here by the web role");
        for row in self.lab.json("status sandbox").ok().rows() {
            assert_eq!([&row["power"], &row["ssh"], &row["os"]], ["running", "ok", "Debian 13"]);
        }
    }

    fn a_second_up_changes_nothing(&self) {
        let run = self.lab.json("up sandbox").ok();
        assert_eq!(ran(&run, "site"), ["app1", "dns1", "dns2"]);
        assert_eq!(run.summary()["changes"], serde_json::json!([]));
    }

    fn a_new_host_alone_is_bootstrapped(&mut self) {
        self.lab.edit(MAIN_TF, "vms = {\n", "vms = {\n    app2 = { number = 22 }\n");
        let plan = self.lab.json("plan sandbox --detailed-exitcode").exits(2);
        assert_eq!([plan.planned("vms"), plan.planned("inventory")], [["create app2"], ["create app2"]]);
        assert!(plan.planned("dns").contains(&"create app2.sandbox.lab.example".into()));
        assert_eq!(ran(&self.lab.json("up sandbox --yes").ok(), "bootstrap"), ["app2"]);
        self.read_vms();
        assert_eq!(self.dig("dns2", "app2.sandbox.lab.example"), self.fact("app2", "/ip"));
    }

    fn replaced_and_missing_hosts_come_back_with_their_new_keys(&self) {
        self.on("app1", "touch old").ok();
        self.lab.edit(MAIN_TF, "host = 21,", "host = 21, generation = 1,");
        self.podman(&format!("rm --force --time 0 {}", self.fact("app2", "/container")));
        let refused = self.lab.baobab("up sandbox --yes").exits(3);
        refused.says("--allow-destroy app1").says("comes back empty").lacks("--allow-destroy app2");
        let run = self.lab.json("up sandbox --yes --changed --allow-destroy app1").ok();
        assert_eq!([ran(&run, "bootstrap"), ran(&run, "site")], [["app1", "app2"], ["app1", "app2"]]);
        self.on("app1", "test -e old").exits(1);
    }

    fn drift_names_four_kinds_and_up_mends_three(&self) {
        let (network, ip) = (self.fact("app1", "/network"), self.fact("app1", "/ip"));
        self.on("app1", "echo defaced | sudo tee /var/www/html/index.html").ok();
        self.on("app2", "touch data").ok();
        self.podman(&format!("stop --time 0 {}", self.fact("app2", "/container")));
        let zone = "/etc/bind/lab-zones/sandbox.lab.example.zone";
        self.on("dns2", &format!("sudo sed -i 's/{ip}$/10.0.0.99/' {zone} && sudo systemctl restart named")).ok();
        let image = self.podman(&format!("inspect --format {{{{.Image}}}} {}", self.fact("app1", "/container"))).stdout;
        let limits = "--ulimit nofile=4096:4096 --ulimit nproc=4096:4096";
        self.podman(&format!("run -d {limits} --name {network}-stray --network {network} {} sleep 999", image.trim()));

        let drift = self.lab.baobab("drift sandbox").exits(2).says("app2 is stopped").says("-defaced");
        drift
            .says("app1.sandbox.lab.example A: serves 10.0.0.99")
            .says(&format!("no environment manages {network}-stray"));
        assert!(self.page().contains("defaced"), "drift changed something");

        self.lab.baobab("up sandbox --yes").ok().says("started app2");
        assert!(self.page().contains("web role"));
        assert_eq!(self.dig("dns2", "app1.sandbox.lab.example"), ip);
        self.on("app2", "test -e data").ok();
        self.podman(&format!("rm --force --time 0 {network}-stray"));
    }

    fn changed_does_what_a_full_run_would(&self) {
        self.lab.write("environments/sandbox/inventory/host_vars/app1.yml", "web_title: Photos\n");
        assert_eq!(ran(&self.lab.json("up sandbox --changed").ok(), "site"), ["app1"]);
        assert!(self.page().contains("Photos"));
        self.lab.append("playbooks/roles/web/templates/index.html.j2", "Edited\n");
        assert_eq!(ran(&self.lab.json("up sandbox --changed").ok(), "site"), ["app1"]);
        self.lab.baobab("exec sandbox web --sudo -- systemctl stop nginx").ok();
        assert_eq!(ran(&self.lab.json("up sandbox --changed").ok(), "site"), ["app1"]);
        assert!(self.page().contains("Edited"));
        self.lab.append("environments/sandbox/environment.yml", "    - { name: new, type: TXT, value: here }\n");
        assert_eq!(ran(&self.lab.json("up sandbox --changed --yes").ok(), "site"), ["dns1", "dns2"]);
        self.lab.baobab("drift sandbox").ok().says("sandbox matches the repository");
    }

    fn a_broken_host_is_rolled_back(&self) {
        let (lab, page) = (&self.lab, self.page());
        lab.baobab("snapshot create sandbox good --host app1").ok().says("dies with its VM");
        assert_eq!(lab.json("snapshot list sandbox").ok().rows()[0]["snapshot"], "good");
        let play =
            "- hosts: app1\n  gather_facts: false\n  tasks:\n    - raw: sudo rm -r /var/www/html /usr/sbin/nginx\n";
        lab.write("break.yml", play).edit("baobab.yml", "{ http:", "{ wait: 0, http:");
        lab.baobab("deploy sandbox break.yml").exits(1).says("app1 fails the check http http://localhost/");
        lab.edit("baobab.yml", "wait: 0, ", "");
        self.on("app1", "test -e /usr/sbin/nginx").exits(1);

        lab.baobab("rollback sandbox good --yes").exits(3).says("--allow-destroy app1");
        lab.baobab("rollback sandbox good --yes --allow-destroy app1").ok().says("[health] app1: ok");
        self.on("app1", "systemctl is-system-running --wait; test -e /usr/sbin/nginx").ok();
        assert_eq!(self.page(), page);
        lab.baobab("plan sandbox --changed").ok().says("app1: taken");
    }

    fn baseline_on_app2(&self, variables: &str) -> Run {
        self.lab.write("environments/sandbox/inventory/host_vars/app2.yml", variables);
        self.lab.baobab("deploy sandbox --limit app2 --tags baseline")
    }

    fn a_trusted_interface_passes_the_firewall(&self) {
        // Nothing listens there, so a packet that passes is refused, and one that is dropped gets no answer.
        let knock = format!("timeout 3 bash -c '</dev/tcp/{}/8099'", self.fact("app2", "/ip"));
        self.on("dns1", &knock).exits(124);
        self.baseline_on_app2("baseline_trusted_interfaces: ['*']\n").exits(1).says("Not an interface: *");
        self.baseline_on_app2("baseline_trusted_interfaces: eth0\n").exits(1).says("Write [NAME]");
        self.baseline_on_app2("baseline_trusted_interfaces: [docker0, eth*]\n").ok();
        self.on("dns1", &knock).exits(1).says("Connection refused");
    }

    fn the_labs_resolvers_get_its_zones_and_other_resolvers_every_name(&self) {
        self.on("app2", "resolvectl domain").ok().says("sandbox.lab.example ~in-addr.arpa").lacks("~.");
        self.baseline_on_app2(&format!("baseline_resolvers: [{}, 127.0.0.9]\n", self.fact("dns1", "/ip"))).ok();
        self.on("app2", "resolvectl domain").ok().says("sandbox.lab.example ~.");
    }

    fn a_key_that_would_lock_out_is_put_back(&self) {
        let other = self.lab.sh("ssh-keygen -q -t ed25519 -N '' -f ~/other && cat ~/other.pub").ok().stdout;
        self.baseline_on_app2(&format!("baobab_ssh_public_key: {other}")).exits(1).says("the old ones were put back");
        self.on("app2", "true").ok();
        self.lab.remove("environments/sandbox/inventory/host_vars/app2.yml");
    }

    fn destroy_leaves_nothing(&self) {
        let name = self.fact("app1", "/network");
        self.lab.baobab("destroy sandbox").exits(3);
        self.lab.baobab("destroy sandbox --confirm").ok();
        for listing in ["ps --all", "network ls", "images"] {
            self.podman(listing).lacks(name);
        }
        assert!(!self.lab.exists("environments/sandbox/dns/sandbox.lab.example.zone"));
        assert_eq!(self.lab.json("plan sandbox").ok().planned("vms").len(), 4);
    }
}
