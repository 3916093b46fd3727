//! `patch`, `logs` and sudo on real containers, with real packages. One lab lives through everything.

use super::steps;
use crate::harness::{Lab, Run, Signal};

const MAIN_TF: &str = "terraform/environments/sandbox/main.tf";
const SETTINGS: &str = "environments/sandbox/environment.yml";
const PATCH: &str = "patch sandbox --yes";
/// It stands still until the test lets it go on.
const SLOW: &str = "touch /begun; until [ -e /go ]; do sleep 0.1; done";

struct Hosts(Lab);

#[test]
fn hosts_are_patched_in_turn_whatever_comes_between() {
    let mut lab = Lab::repository();
    lab.finally("baobab destroy sandbox --confirm");
    lab.set_hosts(MAIN_TF, "a = { host = 21, groups = [\"web\"] }\nb = { host = 22, groups = [\"web\"] }");
    lab.remove("playbooks")
        .write("playbooks/site.yml", "- { hosts: all, gather_facts: false, tasks: [raw: 'true'] }\n");
    let ssh = lab.read(SETTINGS).split("\n\ndns:").next().unwrap().to_string() + "\n  timeout: 90";
    lab.write(SETTINGS, ssh + "\nhealth:\n  web: [{ command: test ! -e /broken, wait: 0 }, { unit: ssh }]\n");
    lab.baobab("up sandbox --yes").ok();
    let hosts = Hosts(lab);
    hosts.offer("all", "1", "").on("all", "dpkg -i /srv/own/demo_1_all.deb").ok();

    hosts.it_shows_asks_and_keeps_an_edited_file();
    hosts.only_a_host_that_needs_it_is_rebooted();
    hosts.a_held_lock_is_waited_for();
    hosts.a_cut_of_baobab_or_of_dpkg_is_carried_on();
    hosts.it_stops_at_a_broken_host_and_prints_its_rollback();
    hosts.logs_show_a_units_lines_and_follow_them();
    hosts.sudo_gets_the_password_that_ansible_has();
    hosts.a_host_without_apt_is_passed_over();
}

impl Hosts {
    fn on(&self, pattern: &str, script: &str) -> Run {
        self.0.call(&format!("--json exec sandbox {pattern} --sudo --")).arg(script).run()
    }

    fn each(&self, script: &str) -> Vec<String> {
        self.on("all", script).ok().all("ran").iter().map(|ran| ran["stdout"].as_str().unwrap().trim().into()).collect()
    }

    fn offer(&self, pattern: &str, version: &str, postinst: &str) -> &Self {
        self.on(pattern, &format!("{}\noffer {version} '{postinst}'", include_str!("packages.sh"))).ok();
        self
    }

    fn versions(&self) -> Vec<String> {
        self.each("dpkg-query -Wf '${Version} ${db:Status-Status}' demo")
    }

    fn it_shows_asks_and_keeps_an_edited_file(&self) {
        self.offer("all", "2", "").on("a", "echo mine >/etc/demo.conf").ok();
        self.0.baobab("patch sandbox --check").ok().says("demo 1 → 2").says("Next: baobab patch sandbox");
        self.0.baobab("patch sandbox").exits(3).says("--yes");
        assert_eq!(self.versions(), ["1 installed"; 2]);

        let run = self.0.json(PATCH).ok().says("a keeps its own /etc/demo.conf").lacks("b keeps").lacks("rebooted");
        assert_eq!(steps(&run, &["patch", "health"]), ["patch a", "health", "patch b", "health"]);
        assert_eq!(self.each("cat /etc/demo.conf"), ["mine", "shipped with 2"]);
        self.0.baobab("patch sandbox").ok().says("up to date");
    }

    fn only_a_host_that_needs_it_is_rebooted(&self) {
        self.offer("a", "3", "touch /run/reboot-required").offer("b", "3", "").on("all", "touch /run/old").ok();
        self.0.baobab("patch sandbox --yes --no-reboot").ok().says("a needs a reboot, and was not given one");
        self.0.baobab(PATCH).ok().says("rebooted a");
        assert_eq!(self.each("ls /run | grep -x old || true"), ["", "old"]);
    }

    fn a_held_lock_is_waited_for(&self) {
        let hold = "import fcntl, os, time; f = open('/var/lib/dpkg/lock-frontend', 'w'); fcntl.lockf(f, fcntl.LOCK_EX)\n\
                    open('/held', 'w')\nwhile os.path.exists('/held'): time.sleep(0.1)";
        let script = format!("setsid python3 -c \"{hold}\" >/dev/null 2>&1 & until [ -e /held ]; do sleep 0.1; done");
        self.offer("a", "4", "").on("a", &script).ok();
        let mut patch = self.0.call(&format!("--json {PATCH}")).spawn();
        patch.wait_for("waiting for /var/lib/dpkg/lock-frontend. It is held by process");
        self.on("a", "rm /held").ok();
        patch.wait().ok();
        assert_eq!(self.versions(), ["4 installed", "3 installed"]);
    }

    fn a_cut_of_baobab_or_of_dpkg_is_carried_on(&self) {
        let begin = |version: &str| {
            self.offer("b", version, SLOW).on("b", "rm -f /begun /go").ok();
            let mut patch = self.0.call(PATCH).spawn();
            patch.wait_until("the upgrade has begun", || self.on("b", "test -e /begun").code == 0);
            patch
        };
        let mut patch = begin("5");
        patch.signal(Signal::SIGINT);
        patch.wait().exits(130).says("goes on by itself");
        self.on("b", "touch /go").ok();
        self.0.baobab(PATCH).ok().says("an earlier upgrade is finished first");
        assert_eq!(self.versions()[1], "5 installed");

        let patch = begin("6");
        self.on("b", "pkill -9 -x 'apt-get|dpkg|demo.postinst'; touch /go").ok();
        patch.wait().exits(1).says("`baobab patch sandbox` carries on from there");
        assert_eq!(self.versions()[1], "6 half-configured");
        self.0.baobab(PATCH).ok();
        assert_eq!(self.versions()[1], "6 installed");
    }

    fn it_stops_at_a_broken_host_and_prints_its_rollback(&self) {
        self.offer("all", "7", "touch /broken");
        let run = self.0.json("patch sandbox --yes --snapshot").exits(1).says("a fails the check command");
        let rollback = run.says("left as they were: b").summary()["next"][0].as_str().unwrap().to_string();
        assert_eq!(self.versions(), ["7 installed", "6 installed"]);
        self.0.baobab("patch sandbox --yes --limit b").exits(3).says("b is the last healthy host of web");

        self.0.program(&format!("{rollback} --yes --allow-destroy a")).run().ok().says("[health] a: ok");
        assert_eq!(self.versions(), ["4 installed", "6 installed"]);
    }

    fn logs_show_a_units_lines_and_follow_them(&self) {
        let say = |words: &str| self.on("b", &format!("systemd-run --wait --unit talk echo {words}")).ok();
        say("first-words");
        let mut follow = self.0.call("logs sandbox b talk --follow").spawn();
        follow.wait_for(": first-words");
        say("later-words");
        follow.wait_for(": later-words");
        follow.signal(Signal::SIGINT);
        follow.wait().exits(130).lacks("sshd");
        self.0.baobab("logs sandbox b --since -1h").ok().says(": first-words").says("sshd");
    }

    fn sudo_gets_the_password_that_ansible_has(&self) {
        self.on("b", "echo ansible:word-7d31c8 | chpasswd && sed -i s/NOPASSWD:// /etc/sudoers.d/*").ok();
        self.on("b", "true").exits(1).says("a password is required");
        self.0.write("environments/sandbox/inventory/host_vars/b.yml", "ansible_become_password: word-7d31c8\n");
        assert_eq!(self.each("id -un; cat"), ["root"; 2]);
        self.0.baobab("--debug exec sandbox b --sudo -- true").ok().lacks("word-7d31c8");
    }

    fn a_host_without_apt_is_passed_over(&self) {
        self.on("a", "rm /usr/bin/apt-get").ok();
        self.0.baobab("patch sandbox --check").ok().says("passed over, since they have no apt: a").says("demo 6 → 7");
    }
}
