//! The shipped production, with no token, no state and no network. One lab lives through everything.

use super::{files, podman_has, ran};
use crate::harness::{Lab, Run};

const ROOT: &str = "terraform/environments/production";
const WEB: &str = "playbooks/roles/web";
const HOSTS: &str = r#"dns1 = { host = 11, groups = ["dns"], type = "lxc" }
    app1 = { host = 21, groups = ["web"], pci = ["igpu"], machine = "q35", nics = [{ bridge = "vmbr1", address = "10.30.0.21/24" }],
             data_disks = { scsi1 = { size = 9, mount = "/srv/photos" } } }
    hass = { host = 61, template = "none", managed = false }
    work = { host = 62, template = "ubuntu-24.04" }"#;
const SITE_CONF: &str = r#"
- name: Write the site's settings
  ansible.builtin.template: { src: site.conf.j2, dest: /etc/nginx/conf.d/FILE }
  register: web_settings

- name: Restart nginx
  ansible.builtin.systemd_service: { name: nginx, state: restarted }
  when: web_settings is changed
"#;

struct Production(Lab);

#[test]
fn the_shipped_production_passes_and_four_kinds_of_mistake_do_not() {
    let mut lab = Lab::repository();
    lab.finally("baobab rehearse production --remove");
    let values = lab.read(&format!("{ROOT}/terraform.tfvars.example")).replace("10.10.0.1\"", "10.10.0.254\"");
    lab.write(
        &format!("{ROOT}/terraform.tfvars"),
        values + "templates = { debian-13 = 9013, \"ubuntu-24.04\" = 9024 }\n",
    );
    lab.set_hosts(&format!("{ROOT}/main.tf"), HOSTS).edit("baobab.yml", "{ tcp: 80 }", "{ tcp: 80, wait: 0 }");
    lab.write(&format!("{WEB}/templates/site.conf.j2"), "upstream photos { server {{ baobab_ip }}:8080; }\n");
    lab.append(&format!("{WEB}/tasks/main.yml"), &SITE_CONF.replace("FILE", "photos.conf")).commit();
    let production = Production(lab);

    production.it_passes_on_hosts_like_the_real_ones_and_says_what_it_left_out();
    production.it_catches_a_bad_template_a_closed_port_and_a_task_that_always_changes();
    production.an_edit_starts_from_the_last_good_images();
    production.a_role_that_fails_only_on_an_old_host_passes_afresh_and_fails_from_the_commit();
    production.0.baobab("rehearse production --remove").ok().says("2 cached images");
    assert_eq!(["ps", "images"].map(|what| podman_has(&production.0, what, "production")), [0, 0]);
}

impl Production {
    fn rehearse(&self, flags: &str) -> Run {
        self.0.baobab(&format!("rehearse production {flags}"))
    }

    fn on(&self, host: &str, script: &str) -> Run {
        self.0.call(&format!("ssh production {host} --rehearsal --")).arg(script).run().ok()
    }

    fn undo(&self) {
        self.0.sh("git checkout -q .").ok();
    }

    fn it_passes_on_hosts_like_the_real_ones_and_says_what_it_left_out(&self) {
        let before = files(&self.0);
        let run = self.rehearse("--keep").ok().says("passed on app1, dns1").says("the package mirror was not reached");
        let run = run.says("[verify DNS] done").says("[health] app1: ok").says("[site again] app1: no change");
        let run = run.says("app1: the devices that are passed through").says("app1: formatting the data disks");
        let run =
            run.says("hass: everything, since it is an appliance").says("work: everything, since it runs another OS");
        run.lacks("cached images").lacks("the OS, which").lacks("the real address").says("nothing was changed");
        assert_eq!(files(&self.0), before);

        let facts = self.on("app1", "id -un; hostname -f; ip -4 -brief address; ip route; findmnt /srv/photos");
        let facts = facts.says("ansible app1.lab.example").says("10.10.0.21/24").says("10.30.0.21/24");
        facts.says("default via 10.10.0.254").says("/srv/photos");
        self.on("dns1", "curl --silent --fail http://www.lab.example/ || curl --silent --fail http://app1/")
            .says("app1");
        self.on("app1", "getent hosts pve1.lab.example").says("10.1.0.2");
    }

    fn it_catches_a_bad_template_a_closed_port_and_a_task_that_always_changes(&self) {
        self.0.edit(&format!("{WEB}/templates/site.conf.j2"), ":8080;", ":8080");
        self.rehearse("").exits(1).says("app1 failed in site.yml, at \"web : Restart nginx\"").lacks("passed on");
        assert_eq!(podman_has(&self.0, "ps", "production"), 0);
        self.undo();

        self.0.edit("playbooks/group_vars/baobab_hosts.yml", "port: 80 ", "port: 8080 ");
        self.rehearse("").exits(1).says("app1 fails the check tcp 80").says("asked from dns1").lacks("baobab logs");
        self.undo();

        self.0.append(&format!("{WEB}/tasks/main.yml"), "\n- { name: Tidy up, ansible.builtin.command: 'true' }\n");
        self.rehearse("").exits(1).says("\"web : Tidy up\" changes app1 a second time");
        self.undo();
    }

    fn an_edit_starts_from_the_last_good_images(&self) {
        self.0.append(&format!("{WEB}/templates/index.html.j2"), "<p>More</p>\n");
        let run =
            self.0.json("rehearse production").ok().says("starting from cached images of the last good rehearsal");
        assert_eq!(
            [ran(&run, "bootstrap"), ran(&run, "site"), ran(&run, "site again")],
            [&[][..], &["app1"], &["app1"]]
        );
    }

    /// The file gets another name, and nothing removes the old one, so an old host has the upstream twice.
    fn a_role_that_fails_only_on_an_old_host_passes_afresh_and_fails_from_the_commit(&self) {
        self.0.edit(&format!("{WEB}/tasks/main.yml"), "photos.conf", "upstreams.conf");
        self.rehearse("--fresh --limit web")
            .ok()
            .says("dns1: everything, since --limit leaves it out")
            .lacks("cached images");
        let run = self.rehearse("--from HEAD --limit web").exits(1).says("at \"web : Restart nginx\"");
        run.says("\"web : Write the page\" changes app1").says("+<p>More</p>").lacks("working tree was not tried");
    }
}
