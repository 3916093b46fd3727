//! Which hosts there are, and which source has the last word.

use super::Row;

const THIRD: &str = "c ansible_host=10.99.0.3\n";
const LATER: &str = "all: { hosts: { a: { ansible_host: 10.99.0.3, v: later } } }\n";
const SCRIPT: &str = r#"#!/bin/sh
echo '{"web": ["s"], "_meta": {"hostvars": {"s": {"ansible_host": "10.99.0.3", "v": "'"${SITE:-script}"'"}}}}'"#;
const CONSTRUCTED: &str = "plugin: ansible.builtin.constructed
compose: { ansible_port: '2222', v: \"'made of ' ~ ansible_host\" }
groups: { second: \"ansible_host == '10.99.0.2'\" }
";
/// It would be run, as an inventory script.
const HELPER: &str = "#!/bin/sh\nrecord helper was run; exit 1";

const OWN_PLUGIN: &str = "from ansible.plugins.inventory import BaseInventoryPlugin
class InventoryModule(BaseInventoryPlugin):
    NAME = 'shelf'
    def parse(self, inventory, loader, path, cache=True):
        inventory.add_host('c')
        inventory.set_variable('c', 'ansible_host', loader.load_from_file(path)['address'])
";
const VARS_PLUGIN: &str = "from ansible.plugins.vars import BaseVarsPlugin
class VarsModule(BaseVarsPlugin):
    def get_vars(self, loader, path, entities, cache=True):
        return {'v': 'plugged', 'ansible_user': 'bob', 'ansible_port': 2222}
";
const CALLBACK: &str = "import subprocess
from ansible.plugins.callback import CallbackBase
class CallbackModule(CallbackBase):
    CALLBACK_VERSION, CALLBACK_TYPE, CALLBACK_NAME, CALLBACK_NEEDS_ENABLED = 2.0, 'notification', 'tell', True
    def v2_playbook_on_stats(self, stats):
        subprocess.run(['record', 'told', *sorted(stats.processed)])
";

rows! {
    ini_with_ranges_children_and_ports: Row::kept()
        .file("hosts.ini", "[web]\n10.99.0.[1:2]:2222\n[lab:children]\nweb\n[lab:vars]\nv=parent\nansible_user=bob\n")
        .shows("10.99.0.2 10.99.0.2:2222 bob usual: parent");
    yaml_keeps_ansibles_types: Row::kept().sources(&["hosts.yaml"])
        .file("hosts.yaml", "all:\n  hosts:\n    a: { ansible_host: 10.99.0.1, v: [010, no, '1.10', 1.10] }\n")
        .shows("[8, False, '1.10', 1.1]");
    file_without_an_extension: Row::kept().sources(&["inventory/hosts"]).file("inventory/hosts", THIRD)
        .shows("c 10.99.0.3");
    later_source_wins: Row::kept().sources(&["hosts.ini", "more/a.yml"]).file("more/a.yml", LATER)
        .shows("a 10.99.0.3:22 me usual: later");
    earlier_source_loses: Row::kept().sources(&["more/a.yml", "hosts.ini"]).file("more/a.yml", LATER)
        .shows("a 10.99.0.1:22 me usual: later");
    always each_source_has_its_own_variables_and_folder: Row::kept().sources(&["one/hosts", "two"])
        .file("one/hosts", "a ansible_host=10.99.0.1\n").file("one/group_vars/all.yml", "w: one\nx: one\n")
        .file("two/hosts", THIRD).file("two/group_vars/all.yml", "w: two\n")
        .records("{{ w }} {{ x }} {{ inventory_dir | basename }} {{ inventory_file | basename }}")
        .shows("a 10.99.0.1:22 me usual: two one one hosts").shows("two one two hosts");
    folder_is_read_in_order: Row::kept().sources(&["inv"])
        .file("inv/10-first", "a ansible_host=10.99.0.1\n").file("inv/9/later.yml", LATER)
        .shows("a 10.99.0.3");
    source_beside_generated_hosts: Row::made().sources(&["more/hosts.ini"])
        .file("more/hosts.ini", "c ansible_host=10.99.0.3\n[web:vars]\nansible_user=alice\n[web]\n")
        .records("{{ inventory_dir | basename }}")
        .shows("a 10.99.0.1:22 alice usual: inventory").shows("c 10.99.0.3:22 me usual: more");
    script: Row::kept().sources(&["hosts.ini", "list"]).file("list", SCRIPT).env("SITE", "north")
        .shows("s 10.99.0.3:22 me usual: north");
    script_beside_generated_hosts_finds_its_own_files: Row::made()
        .file("@INV@/list.sh", "#!/bin/sh\ncat \"$(dirname \"$0\")/../listed.json\"")
        .file("environments/lab/listed.json", r#"{"web": ["10.99.0.3"], "_meta": {"hostvars": {}}}"#)
        .shows("10.99.0.3 10.99.0.3");
    constructed_plugin: Row::kept().sources(&["hosts.ini", "more.yml"]).file("more.yml", CONSTRUCTED)
        .play("hosts: second").shows("b 10.99.0.2:2222 me usual: made of 10.99.0.2");
    constructed_plugin_over_generated_hosts: Row::made().file("@INV@/more.yml", CONSTRUCTED)
        .play("hosts: second").shows("b 10.99.0.2:2222");
    enable_plugins_without_host_list: Row::made().cfg("[inventory]\nenable_plugins = auto, yaml\n")
        .shows("b 10.99.0.2");
    enable_plugins_with_ini_alone: Row::kept().cfg("[inventory]\nenable_plugins = ini\n").shows("b 10.99.0.2");
    enable_plugins_without_script_reads_an_executable_file: Row::kept().cfg("[inventory]\nenable_plugins = ini, yaml\n")
        .before("chmod +x hosts.ini").shows("b 10.99.0.2");
    ignore_patterns: Row::made().cfg("[inventory]\nignore_patterns = artifacts, ^old\n")
        .file("@INV@/artifacts/helper.sh", HELPER).file("@INV@/old-hosts", THIRD).shows("a 10.99.0.1");
    ignore_extensions: Row::made().cfg("[inventory]\nignore_extensions = .sh, .off\n")
        .file("@INV@/helper.sh", HELPER).file("@INV@/hosts.off", THIRD).file("@INV@/more.txt", "d ansible_host=10.99.0.3\n")
        .shows("d 10.99.0.3");
    usual_ignores: Row::made().file("@INV@/hosts.orig", THIRD).file("@INV@/.hidden", THIRD).file("@INV@/hosts~", THIRD)
        .file("@INV@/README.md", "# Hosts: {\n").shows("a 10.99.0.1");
    inventory_of_the_cfg_gives_way_to_the_named_one: Row::kept().cfg("[defaults]\ninventory = other.ini\n")
        .file("other.ini", THIRD).shows("a 10.99.0.1");
    path_with_a_space: Row::made().under("My Lab").limit("a").shows("a 10.99.0.1");
    path_with_a_comma: Row::made().under("lab,old").limit("a").shows("a 10.99.0.1");
    path_with_a_colon: Row::made().under("12:30").limit("a").shows("a 10.99.0.1");
    path_with_all_of_them_and_a_users_folders: Row::kept().under("a, b: 'läb'").extra_vars(&["@v.yml"])
        .file("v.yml", "v: extra\n").cfg("[defaults]\nroles_path = shared\nprivate_key_file = key\n")
        .before("cp ~/other key").file("shared/one/tasks/main.yml", "- RECORD\n")
        .site("- { hosts: all, gather_facts: false, roles: [one] }\n")
        .shows("b 10.99.0.2:22 me other: extra");
    path_with_what_ssh_expands: Row::made().under("100%h ${UNSET} \"x\"").limit("a").shows("a 10.99.0.1");
    path_with_a_glob_a_hash_and_a_backslash: Row::made().under("[1]*#\\x").limit("a").shows("a 10.99.0.1");
    path_with_a_template: Row::made().under("{{ lab }}").limit("a").shows("a 10.99.0.1");
    own_inventory_plugin: Row::made().cfg("[defaults]\ninventory_plugins = plugins\n").file("plugins/shelf.py", OWN_PLUGIN)
        .file("@INV@/shelf.yml", "{ plugin: shelf, address: 10.99.0.3 }").shows("c 10.99.0.3");
    inventory_plugin_beside_the_playbook: Row::kept().sources(&["shelf.yml"]).file("playbooks/inventory_plugins/shelf.py", OWN_PLUGIN)
        .file("shelf.yml", "{ plugin: shelf, address: 10.99.0.3 }").shows("c 10.99.0.3");
    inventory_plugin_of_a_collection_beside_the_playbook: Row::kept().sources(&["shelf.yml"])
        .file("playbooks/collections/ansible_collections/my/lab/plugins/inventory/shelf.py", OWN_PLUGIN)
        .file("shelf.yml", "{ plugin: my.lab.shelf, address: 10.99.0.3 }").shows("c 10.99.0.3");
    vars_plugin_beside_the_playbook: Row::made().file("playbooks/vars_plugins/plug.py", VARS_PLUGIN)
        .file("@INV@/group_vars/all.yml", "w: usual").play("hosts: all, vars: { ansible_ssh_common_args: '-o SetEnv=SEEN={{ w }}' }")
        .shows("a 10.99.0.1:2222 bob usual: plugged usual");
    callback_by_the_environment: Row::made().file("plugins/tell.py", CALLBACK).env("ANSIBLE_CALLBACK_PLUGINS", "plugins")
        .env("ANSIBLE_CALLBACKS_ENABLED", "tell").shows("told local me none: a b");
    callback_that_needs_no_enabling: Row::made().file("plugins/tell.py", &CALLBACK.replace("True", "False"))
        .cfg("[defaults]\ncallback_plugins = plugins\n").shows("told local me none: a b");
    callback_for_the_output: Row::made().file("plugins/tell.py", &CALLBACK.replace("notification", "stdout"))
        .cfg("[defaults]\ncallback_plugins = plugins\nstdout_callback = tell\n").shows("told local me none: a b");
    callback_hears_of_the_playbook_and_of_nothing_else: Row::made().file("plugins/tell.py", CALLBACK)
        .cfg("[defaults]\ncallback_plugins = plugins\ncallbacks_enabled = tell\n").shows("told local me none: a b");
}
