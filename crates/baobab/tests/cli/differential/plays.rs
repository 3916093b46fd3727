//! Hosts that only the run knows, and plays that take their hosts in turns or act for one another.

use super::Row;

const ADDING: &str = "- hosts: localhost\n  gather_facts: false
  tasks: [add_host: { name: c, groups: new, ansible_host: 10.99.0.3, ansible_user: bob, v: added }]
- { hosts: new, gather_facts: false, tasks: [RECORD] }\n";
const GROUPING: &str =
    "- { hosts: all, gather_facts: false, tasks: [group_by: { key: 'is_{{ inventory_hostname }}' }] }
- { hosts: is_b, gather_facts: false, tasks: [RECORD] }\n";

fn tasks(hosts: &str, tasks: &str) -> Row {
    Row::made().site(&format!("- {{ hosts: {hosts}, gather_facts: false, tasks: [{tasks}] }}\n"))
}

rows! {
    add_host: Row::made().site(ADDING).shows("c 10.99.0.3:22 bob usual: added");
    add_host_with_no_inventory_host_in_any_play: Row::kept().site(ADDING).shows("c 10.99.0.3");
    add_host_in_an_included_file: Row::made().shows("c 10.99.0.3")
        .site("- { hosts: a, gather_facts: false, tasks: [include_tasks: add.yml] }\n- { hosts: c, gather_facts: false, tasks: [RECORD] }\n")
        .file("playbooks/add.yml", "- add_host: { name: c, ansible_host: 10.99.0.3 }\n");
    group_by: Row::made().site(GROUPING).file("playbooks/group_vars/is_b.yml", "{ v: grouped, ansible_port: 2222 }")
        .shows("b 10.99.0.2:2222 me usual: grouped");
    group_by_under_a_limit: Row::made().site(GROUPING).limit("db").shows("b 10.99.0.2");
    hosts_from_groups: Row::made().play("hosts: \"{{ groups['db'] | first }}\"").shows("b 10.99.0.2");
    hosts_from_the_environment: Row::made().play("hosts: \"{{ lookup('env', 'TARGET') }}\"").env("TARGET", "db")
        .shows("b 10.99.0.2");
    hosts_from_a_fact_of_an_earlier_play: Row::made().shows("b 10.99.0.2")
        .site("- { hosts: localhost, gather_facts: false, tasks: [set_fact: { chosen: b }] }
- { hosts: '{{ hostvars.localhost.chosen }}', gather_facts: false, tasks: [RECORD] }\n");
    hosts_whose_default_an_earlier_play_replaces: Row::made().shows("b 10.99.0.2")
        .site("- { hosts: localhost, gather_facts: false, tasks: [set_fact: { chosen: b }] }
- { hosts: \"{{ hostvars.localhost.chosen | default('a') }}\", gather_facts: false, tasks: [RECORD] }\n");
    patterns: Row::made().play("hosts: 'all:!web:&~d.'").shows("b 10.99.0.2");
    serial: Row::made().shows(": ['b'] ['a', 'b']")
        .play("hosts: all, serial: 1, order: reverse_sorted, vars: { v: '{{ ansible_play_batch }} {{ ansible_play_hosts_all }}' }");
    order_of_the_inventory: Row::kept().file("hosts.ini", "z ansible_host=10.99.0.1\nm ansible_host=10.99.0.2\na ansible_host=10.99.0.3\n")
        .records("{{ groups.all }} {{ ansible_play_hosts }}").limit("a,z").shows("['z', 'm', 'a'] ['z', 'a']");
    run_once: tasks("all", "{ block: [RECORD], run_once: true }").shows("a 10.99.0.1");
    run_once_in_each_batch: tasks("all, serial: 1", "{ block: [RECORD], run_once: true }").shows("b 10.99.0.2");
    delegate_to_a_host_outside_the_play: tasks("a", "{ block: [RECORD], delegate_to: b }")
        .file("@INV@/host_vars/b.yml", "{ ansible_user: bob, ansible_port: 2222 }").shows("a 10.99.0.2:2222 bob");
    delegate_to_an_address: tasks("all", "{ block: [RECORD], delegate_to: 10.99.0.3 }").shows("b 10.99.0.3");
    delegate_to_localhost: tasks("all", "{ block: [RECORD], delegate_to: localhost }").shows("b local");
    delegate_in_a_loop: tasks("a", "{ raw: 'record a {{ item }}', delegate_to: '{{ item }}', loop: '{{ groups.all }}' }")
        .shows("a 10.99.0.1:22 me usual: a").shows("a 10.99.0.2:22 me usual: b");
    end_host: tasks("all", "{ meta: end_host, when: inventory_hostname == 'a' }, RECORD").shows("b 10.99.0.2");
    free_strategy: Row::made().play("hosts: all, strategy: free").shows("b 10.99.0.2");
    modules_and_facts: Row::made().shows("b 10.99.0.2:22 me usual: 10.99.0.2")
        .site("- { hosts: all, gather_subset: ['!all', '!min', env],
    tasks: [command: 'record {{ inventory_hostname }} {{ ansible_facts.env.SSH_CONNECTION.split()[2] }}'] }\n");
}
